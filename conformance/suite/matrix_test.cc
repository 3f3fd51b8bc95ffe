#include "conformance/suite/matrix.h"

#include <set>
#include <tuple>

#include "conformance/model/plan.h"
#include "conformance/suite/covering.h"
#include "conformance/suite/random_program.h"
#include "conformance/suite/text_file.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace osc::conformance {
namespace {

using testing::HasSubstr;

constexpr char kCase[] = "case { name: 'a' rule: 'r' tag: OSC steps { call: BARRIER } }";

std::string MistakeIn(const std::string& text) {
  const std::string path = testing::TempDir() + "/m.textproto";
  EXPECT_TRUE(WriteFile(path, text).ok());
  return std::string(LoadMatrix(path).status().message());
}

std::string MistakeInFamily(const std::string& rest) {
  return MistakeIn(std::string("\n\nfamilies { ") + kCase + rest + " }");
}

TEST(Covering, HoldsEveryAllowedPairInFewPoints) {
  Space space = {.sizes = {5, 4, 3, 3, 2}};
  space.allows = [](const Point& point) { return point[0] != 1 || point[1] != 2; };
  const std::vector<Point> points = Cover(space);
  std::set<std::tuple<size_t, int, size_t, int>> pairs;
  for (const Point& point : points) {
    EXPECT_TRUE(space.allows(point));
    for (size_t a = 0; a < point.size(); ++a) {
      for (size_t b = 0; b < a; ++b) pairs.emplace(a, point[a], b, point[b]);
    }
  }
  EXPECT_EQ(static_cast<double>(pairs.size()), CountTuples(space) - 1);
  EXPECT_LE(points.size(), 30);
}

TEST(Matrix, TheBuiltInOneCoversWhatTheManualSays) {
  const std::vector<SourcedCase> cases = *LoadMatrix("conformance/matrix/all.textproto");
  std::set<std::string> names;
  std::set<std::pair<int, int>> operator_types;
  std::set<std::tuple<int, int, int>> triples;
  for (const SourcedCase& sourced : cases) {
    const Parameters& point = sourced.test_case.parameters();
    EXPECT_TRUE(names.insert(sourced.test_case.name()).second) << sourced.test_case.name();
    if (point.has_op() && point.has_type()) operator_types.emplace(point.op(), point.type());
    if (point.has_operation() && point.has_mode() && point.has_flavour() &&
        !sourced.test_case.name().starts_with("error")) {
      triples.emplace(point.operation(), point.mode(), point.flavour());
    }
  }
  EXPECT_GE(names.size(), 5000);
  EXPECT_EQ(operator_types.size(), size_t{Operator_MAX} * Type_MAX);
  // Four operations have requests, and three modes are active.
  EXPECT_EQ(triples.size(), (size_t{RGET_ACCUMULATE} * Mode::Enum_MAX - 4 * 3) * Flavour::Enum_MAX);
}

TEST(Matrix, AMistakeHasItsFileLineAndCause) {
  EXPECT_EQ(MistakeInFamily(""), "");
  EXPECT_THAT(MistakeIn("\naxes { type: INT7 }"),
              HasSubstr("m.textproto:2: Unknown enumeration value of \"INT7\""));
  EXPECT_THAT(MistakeIn("\nformat_version: 2 novelty: 1"), HasSubstr(":2: format version 2"));
  EXPECT_THAT(MistakeIn("\n# caf\xe9\n"), HasSubstr(":2: this is not UTF-8"));
  EXPECT_THAT(MistakeIn("#\r\n#\rcolour: 1"), HasSubstr(":3: "));
  EXPECT_THAT(MistakeIn("include: 'absent'"), HasSubstr(":1: cannot read"));
  EXPECT_THAT(MistakeIn("include: 'm.textproto'"), HasSubstr(":1: the matrix has no families"));
  EXPECT_THAT(MistakeIn("families { case { name: '../a' } }"),
              HasSubstr(":1: a case needs a name"));
  EXPECT_THAT(MistakeInFamily("vary: 'colour'"), HasSubstr(":3: there is no axis 'colour'"));
  EXPECT_THAT(MistakeInFamily("axes { ranks: [2, 2] }"),
              HasSubstr(":3: axis 'ranks' lists a value twice"));
  EXPECT_THAT(MistakeInFamily("\nexclusions { where { ranks: 2 } }"),
              HasSubstr(":4: an exclusion needs a reason"));
  EXPECT_THAT(MistakeInFamily("exclusions { reason: 'r' where { ranks: 2 } }"),
              HasSubstr("leave the family no case"));
}

TEST(Matrix, OneThatIsTooLargeIsRefusedBeforeItIsExpanded) {
  std::string values = "[0";
  for (int i = 1; i < 5000; ++i) values += "," + std::to_string(i);
  values += "] ";
  EXPECT_THAT(MistakeInFamily("axes { bytes: " + values + "ranks: " + values + "threads: " +
                              values + "} cover { axes: ['bytes', 'ranks', 'threads'] }"),
              HasSubstr(":3: the matrix asks for over 200000"));
  EXPECT_THAT(MistakeIn("random_programs: 4000000000"), HasSubstr("over 200000"));
}

TEST(RandomProgram, DependsOnTheSeedAloneAndSurvivesSaving) {
  EXPECT_EQ(ToText(RandomProgram(3)), ToText(RandomProgram(3)));
  EXPECT_NE(RandomProgram(3).steps_size(), RandomProgram(4).steps_size());
  const std::string path = testing::TempDir() + "/case.textproto";
  const Case program = RandomProgram(3);
  ASSERT_TRUE(WriteFile(path, ToText(program)).ok());
  const Case loaded = LoadCase(path)->test_case;
  EXPECT_EQ(Unfold(loaded)->actions.size(), Unfold(program)->actions.size());
}

}  // namespace
}  // namespace osc::conformance
