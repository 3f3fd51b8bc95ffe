#include "conformance/model/oracle.h"

#include <map>
#include <set>

#include "conformance/model/datatype.h"
#include "conformance/model/expression.h"
#include "conformance/model/serial_order.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"

namespace osc::conformance {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string One(Type type, int64_t value) { return Elements(type, 1, {.values = {value}}); }

std::string Combined(Type type, Operator op, int64_t cell, int64_t operand) {
  std::string result = One(type, cell);
  Combine(type, op, result.data(), One(type, operand).data());
  return Describe(type, result.data());
}

Case Parse(const std::string& text) {
  Case parsed;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &parsed));
  return parsed;
}

std::string MistakeIn(const std::string& steps) {
  const Case parsed = Parse("windows { size: '2' initial: '5' } steps: [" + steps + "]");
  const absl::StatusOr<Plan> plan = Unfold(parsed);
  return std::string((plan.ok() ? ExpectedDigests(*plan).status() : plan.status()).message());
}

// Judges a run in which the observing actions saw these values, in order.
std::vector<Discrepancy> JudgeValues(const std::string& text, const std::vector<int64_t>& values) {
  const Case parsed = Parse(text);
  const Plan plan = *Unfold(parsed);
  std::vector<RankResult> results(1);
  auto value = values.begin();
  for (const Action& action : plan.actions) {
    if (!action.observes() || value == values.end()) continue;
    RankResult::Observation& observation = *results[0].add_observations();
    observation.set_action(action.index);
    observation.set_data(One(INT64, *value++));
    observation.set_digest(Digest(observation.data()));
  }
  return Judge(plan, *ExpectedDigests(plan), results);
}

TEST(Expression, FollowsCExceptForTheRemainder) {
  const Variable variables[] = {{"rank", 0}, {"ranks", 4}};
  const std::map<std::string, int64_t> values = {{"1 + 2 * 3 - 4", 3},
                                                 {"(rank - 1) % ranks", 3},
                                                 {"10 - 3 - 2", 5},
                                                 {"rank == 1 || ranks >= 4 && !rank", 1},
                                                 {"rank ? 1 : ranks < 4 ? 2 : -3", -3}};
  for (const auto& [text, value] : values) EXPECT_EQ(*Evaluate(text, variables), value) << text;
  for (const char* text : {"", "1 +", "(1", "1 2", "rang", "1 / rank", "4294967296 * 4294967296"}) {
    EXPECT_FALSE(Evaluate(text, variables).ok()) << text;
  }
}

TEST(Elements, CombineAsCDoes) {
  EXPECT_EQ(Combined(UINT8, SUM, 200, 100), "44");
  EXPECT_EQ(Combined(INT8, MINIMUM, 1, -1), "-1");
  EXPECT_EQ(Combined(UINT64, MAXIMUM, 1, -1), "18446744073709551615");
  EXPECT_EQ(Combined(INT32, LOGICAL_XOR, 2, 4), "0");
  EXPECT_EQ(Combined(COMPLEX_FLOAT, PRODUCT, 3, 4), "(12, 0)");
  EXPECT_EQ(Combined(DOUBLE_INT, MAXLOC, 3, 4), "(4, 0)");
  EXPECT_EQ(Combined(BFLOAT16, SUM, 256, 3), "260");
  EXPECT_EQ(Combined(FLOAT16, PRODUCT, 300, 300), "inf");
  const uint16_t minus_two = 0xc000, least = 1;
  EXPECT_EQ(One(FLOAT16, -2), std::string(reinterpret_cast<const char*>(&minus_two), 2));
  EXPECT_EQ(Describe(FLOAT16, reinterpret_cast<const char*>(&least)), "5.9604644775390625e-08");
}

TEST(Datatype, ArrangementsHoldDistinctPositionsWithinTheirSpan) {
  EXPECT_THAT(Positions(Arrange(REVERSED, 3)), ElementsAre(2, 1, 0));
  EXPECT_THAT(Positions(Arrange(NESTED, 4)), ElementsAre(0, 2, 5, 7));
  for (int kind = Arrangement_MIN; kind <= Arrangement_MAX; ++kind) {
    for (int64_t count = 1; count < 40; ++count) {
      const std::vector<int64_t> positions =
          Positions(Arrange(static_cast<Arrangement>(kind), count));
      const std::set distinct(positions.begin(), positions.end());
      ASSERT_EQ(std::ssize(positions), count);
      ASSERT_EQ(std::ssize(distinct), count);
      EXPECT_GE(*distinct.begin(), 0);
      EXPECT_LT(*distinct.rbegin(), SpanOf(static_cast<Arrangement>(kind), count));
    }
  }
}

TEST(SerialOrder, KeepsProgramOrderAndPlacesSilentUpdates) {
  const auto add = [](int64_t fetched) {
    return Atomic{SUM, One(INT64, 1), {}, One(INT64, fetched)};
  };
  History history = {.initial = One(INT64, 0), .last = One(INT64, 4)};
  history.lanes = {{add(0), add(3)}, {{PRODUCT, One(INT64, 3)}}};
  EXPECT_EQ(Explain(history), Explanation::kExplained);
  history.lanes[0] = {add(3), add(0)};
  EXPECT_EQ(Explain(history), Explanation::kImpossible);
}

TEST(Oracle, AcceptsAnyWinnerOfARaceButOnlyOne) {
  const std::string race = R"(
    windows { size: "1" initial: "0" }
    steps { call: RACE steps { call: COMPARE_AND_SWAP target: "0" values: "rank + 1" } }
    steps { call: CHECK when: "rank == 0" })";
  EXPECT_TRUE(JudgeValues(race, {0, 1, 1}).empty());
  EXPECT_TRUE(JudgeValues(race, {2, 0, 2}).empty());
  EXPECT_FALSE(JudgeValues(race, {0, 0, 2}).empty());
  EXPECT_FALSE(JudgeValues(race, {0, 1, 2}).empty());
}

TEST(Oracle, NamesTheWrongValueAndMissesNoObservation) {
  const std::string get = R"(windows { size: "1" initial: "7" } steps { call: GET target: "0" })";
  EXPECT_TRUE(JudgeValues(get, {7, 7}).empty());
  EXPECT_EQ(JudgeValues(get, {7}).at(0).actual(), "no observation");
  const Discrepancy wrong = JudgeValues(get, {7, 8}).at(0);
  EXPECT_THAT(wrong.where(), HasSubstr("rank 1, GET on rank 0"));
  EXPECT_EQ(wrong.expected(), "[0] = 7");
  EXPECT_EQ(wrong.actual(), "[0] = 8");
}

TEST(Oracle, RefusesCasesThatAreWrongInThemselves) {
  EXPECT_EQ(MistakeIn("{ call: GET expect: '5' }"), "");
  EXPECT_THAT(MistakeIn("{ call: GET expect: '6' }"), HasSubstr("expects other values"));
  EXPECT_THAT(MistakeIn("{ call: PUT offset: '2' line: 9 }"),
              HasSubstr("9: PUT by rank 0 is outside"));
  EXPECT_THAT(MistakeIn("{ call: PUT target: '2' }"), HasSubstr("does not exist"));
  EXPECT_THAT(MistakeIn("{ call: PUT window: 1 }"), HasSubstr("no such window"));
  EXPECT_THAT(MistakeIn("{ call: POLL values: '1' }"), HasSubstr("waits for a value"));
  EXPECT_THAT(MistakeIn("{ call: RACE steps { call: PUT } }"), HasSubstr("not atomic"));
  EXPECT_THAT(MistakeIn("{ call: REPEAT count: '99999999999' }"), HasSubstr("over 2,000,000"));
}

}  // namespace
}  // namespace osc::conformance
