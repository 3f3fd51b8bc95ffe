#include "conformance/suite/matrix.h"

#include <algorithm>
#include <cctype>
#include <deque>
#include <filesystem>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "conformance/matrix.pb.h"
#include "conformance/model/plan.h"
#include "conformance/suite/covering.h"
#include "conformance/suite/random_program.h"
#include "conformance/suite/text_file.h"

namespace osc::conformance {
namespace {

using Field = google::protobuf::FieldDescriptor;

// By field number, which Axes and Parameters share. Axes without values are absent.
using Values = std::map<int, std::vector<int64_t>>;

Values ValuesOf(const Axes& axes) {
  const google::protobuf::Reflection& reflection = *Axes::GetReflection();
  std::vector<const Field*> fields;
  reflection.ListFields(axes, &fields);
  Values values;
  for (const Field* field : fields) {
    for (int i = 0; i < reflection.FieldSize(axes, field); ++i) {
      values[field->number()].push_back(field->enum_type() != nullptr
                                            ? reflection.GetRepeatedEnumValue(axes, field, i)
                                            : reflection.GetRepeatedInt64(axes, field, i));
    }
  }
  return values;
}

// Returns the value as a part of a case's name.
std::string SetParameter(Parameters& parameters, int number, int64_t value) {
  const Field* field = Parameters::descriptor()->FindFieldByNumber(number);
  if (field->enum_type() == nullptr) {
    Parameters::GetReflection()->SetInt64(&parameters, field, value);
    return absl::StrCat(value, "-", field->name());
  }
  const auto* named = field->enum_type()->FindValueByNumber(static_cast<int>(value));
  Parameters::GetReflection()->SetEnum(&parameters, field, named);
  const char* prefix = number == Axes::kOriginLayoutFieldNumber   ? "origin-"
                       : number == Axes::kTargetLayoutFieldNumber ? "target-"
                                                                  : "";
  return prefix + absl::AsciiStrToLower(named->name());
}

// An exclusion's or extension's points, in terms of one family's axes.
class Region {
 public:
  Region(const Axes& where, const Values& family) {
    for (const auto& [number, listed] : ValuesOf(where)) {
      const auto axis = family.find(number);
      if (axis == family.end()) {
        empty_ = true;
        return;
      }
      std::vector<bool>& members =
          members_[static_cast<size_t>(std::distance(family.begin(), axis))];
      for (const int64_t value : axis->second) {
        members.push_back(std::ranges::contains(listed, value));
      }
    }
  }

  // `unset` is the answer for an axis that has no value yet.
  bool Holds(const Point& point, bool unset = false) const {
    return !empty_ && std::all_of(members_.begin(), members_.end(), [&](const auto& entry) {
      const int value = point[entry.first];
      return value == kUnset ? unset : entry.second[static_cast<size_t>(value)];
    });
  }

 private:
  bool empty_ = false;
  std::map<size_t, std::vector<bool>> members_;
};

// Names become file names and parts of commands.
bool IsName(const std::string& name) {
  return !name.empty() && name.front() != '/' && name.back() != '/' &&
         std::all_of(name.begin(), name.end(), [](unsigned char c) {
           return std::isalnum(c) || c == '-' || c == '_' || c == '/';
         });
}

std::string HeaderMistake(const Case& test_case) {
  if (!IsName(test_case.name()))
    return "a case needs a name of letters, digits, '-', '_' and inner '/'";
  if (test_case.rule().empty()) return "the case does not name the rule that it checks";
  if (!test_case.has_tag()) return "the case needs a tag, STANDARD or OSC";
  return test_case.steps().empty() ? "the case has no steps" : "";
}

struct File {
  std::string path;
  Matrix matrix;
  Lines lines;

  absl::Status Mistake(const google::protobuf::Message& where, const std::string& cause) const {
    const auto line = lines.find(&where);
    return InFile(path, MistakeAt(line == lines.end() ? 1 : line->second, cause));
  }

  absl::Status Check(const google::protobuf::RepeatedPtrField<Exclusion>& exclusions) const {
    for (const Exclusion& exclusion : exclusions) {
      if (exclusion.reason().empty()) return Mistake(exclusion, "an exclusion needs a reason");
      if (exclusion.transport().empty() && ValuesOf(exclusion.where()).empty()) {
        return Mistake(exclusion, "the exclusion says neither where nor on which transport");
      }
      for (const std::string& transport : exclusion.transport()) {
        if (!std::ranges::contains(kTransports, transport)) {
          return Mistake(exclusion, "'" + transport + "' is not shm, tcp, mixed or verbs");
        }
      }
    }
    return absl::OkStatus();
  }
};

struct Expansion {
  const File* file;
  const Family* family;
  Values values = {};
  Space space = {};
};

class Expander {
 public:
  absl::StatusOr<std::vector<SourcedCase>> Run(const std::string& path) {
    if (absl::Status status = Read(path); !status.ok()) return status;
    std::vector<Expansion> expansions;
    double tuples = 0;
    const std::string too_many = absl::StrCat("the matrix asks for over ", kMaxTuples,
                                              " cases or pairs and combinations of values");
    for (const File& file : files_) {
      tuples += file.matrix.random_programs();
      if (tuples > kMaxTuples) return file.Mistake(file.matrix, too_many);
      for (const Family& family : file.matrix.families()) {
        Expansion& expansion = expansions.emplace_back(Expansion{&file, &family});
        if (absl::Status status = Prepare(expansion); !status.ok()) return status;
        tuples += CountTuples(expansion.space);
        if (tuples > kMaxTuples) return file.Mistake(family, too_many);
      }
    }
    for (Expansion& expansion : expansions) {
      if (absl::Status status = Expand(expansion); !status.ok()) return status;
    }
    for (uint64_t seed = 1; seed <= whole_.random_programs(); ++seed) {
      cases_.push_back({RandomProgram(seed), path});
    }
    if (cases_.empty())
      return InFile(path, MistakeAt(1, "the matrix has no families and no random programs"));
    return std::move(cases_);
  }

 private:
  absl::Status Read(const std::string& path) {
    std::error_code ignored;
    if (!read_.insert(std::filesystem::weakly_canonical(path, ignored)).second)
      return absl::OkStatus();
    File& file = files_.emplace_back();
    file.path = path;
    absl::StatusOr<Lines> lines = ReadTextFile(path, file.matrix);
    if (!lines.ok()) return lines.status();
    file.lines = *std::move(lines);
    if (absl::Status status = file.Check(file.matrix.exclusions()); !status.ok()) return status;
    whole_.MergeFrom(file.matrix);
    for (const std::string& name : file.matrix.include()) {
      const absl::Status status = Read(std::filesystem::path(path).parent_path() / name);
      if (absl::IsNotFound(status)) return file.Mistake(file.matrix, std::string(status.message()));
      if (!status.ok()) return status;
    }
    return absl::OkStatus();
  }

  absl::Status Prepare(Expansion& expansion) {
    const Family& family = *expansion.family;
    const auto mistake = [&](const std::string& cause) {
      return expansion.file->Mistake(family, cause);
    };
    if (const std::string cause = HeaderMistake(family.case_()); !cause.empty())
      return mistake(cause);
    if (!names_.insert(family.case_().name()).second) {
      return mistake("another family is named '" + family.case_().name() + "'");
    }
    if (absl::Status status = expansion.file->Check(family.exclusions()); !status.ok())
      return status;

    Values& values = expansion.values = ValuesOf(family.axes());
    const Values shared = ValuesOf(whole_.axes());
    for (const std::string& name : family.vary()) {
      const Field* field = Axes::descriptor()->FindFieldByName(name);
      if (field == nullptr) return mistake("there is no axis '" + name + "'");
      if (!shared.contains(field->number()))
        return mistake("the matrix has no values for axis '" + name + "'");
      if (!values.emplace(field->number(), shared.at(field->number())).second) {
        return mistake("axis '" + name + "' is given twice");
      }
    }
    values.try_emplace(Axes::kRanksFieldNumber, std::vector{family.case_().parameters().ranks()});
    for (const auto& [number, listed] : values) {
      if (std::set(listed.begin(), listed.end()).size() != listed.size()) {
        return mistake(absl::StrCat("axis '", Axes::descriptor()->FindFieldByNumber(number)->name(),
                                    "' lists a value twice"));
      }
      expansion.space.sizes.push_back(static_cast<int>(listed.size()));
    }
    for (const Family::Combination& combination : family.cover()) {
      std::set<size_t> axes;
      for (const std::string& name : combination.axes()) {
        const Field* field = Axes::descriptor()->FindFieldByName(name);
        const auto axis = field == nullptr ? values.end() : values.find(field->number());
        if (axis == values.end()) return mistake("the family has no axis '" + name + "' to cover");
        axes.insert(static_cast<size_t>(std::distance(values.begin(), axis)));
      }
      expansion.space.combinations.emplace_back(axes.begin(), axes.end());
    }
    return absl::OkStatus();
  }

  absl::Status Expand(Expansion& expansion) {
    const Family& family = *expansion.family;
    std::vector<Region> excluded, violated, extensions;
    std::vector<std::pair<Region, const Exclusion*>> skipped;
    for (const auto* exclusions : {&whole_.exclusions(), &family.exclusions()}) {
      for (const Exclusion& exclusion : *exclusions) {
        const Region region(exclusion.where(), expansion.values);
        if (!exclusion.transport().empty()) {
          skipped.emplace_back(region, &exclusion);
        } else {
          (family.has_violates() && exclusion.name() == family.violates() ? violated : excluded)
              .push_back(region);
        }
      }
    }
    for (const Axes& axes : whole_.extensions()) extensions.emplace_back(axes, expansion.values);
    if (family.has_violates() && violated.empty()) {
      return expansion.file->Mistake(family, "no exclusion is named '" + family.violates() + "'");
    }
    const auto any_holds = [](const std::vector<Region>& regions, const Point& point, bool unset) {
      return std::any_of(regions.begin(), regions.end(),
                         [&](const Region& region) { return region.Holds(point, unset); });
    };
    expansion.space.allows = [&](const Point& point) {
      return !any_holds(excluded, point, false) &&
             (violated.empty() || any_holds(violated, point, true));
    };

    const std::vector<Point> points = Cover(expansion.space);
    if (points.empty())
      return expansion.file->Mistake(family, "the exclusions leave the family no case");
    for (const Point& point : points) {
      Case& added =
          cases_.emplace_back(SourcedCase{family.case_(), expansion.file->path}).test_case;
      auto choice = point.begin();
      for (const auto& [number, listed] : expansion.values) {
        const std::string part = SetParameter(*added.mutable_parameters(), number,
                                              listed[static_cast<size_t>(*choice++)]);
        absl::StrAppend(added.mutable_name(), "/", part);
      }
      if (any_holds(extensions, point, false)) added.set_tag(OSC);
      for (const auto& [region, exclusion] : skipped) {
        if (!region.Holds(point)) continue;
        for (const std::string& transport : exclusion->transport()) {
          Case::Skip& skip = *added.add_skips();
          skip.set_transport(transport);
          skip.set_reason(exclusion->reason());
        }
      }
    }
    return absl::OkStatus();
  }

  std::set<std::filesystem::path> read_;
  std::deque<File> files_;
  Matrix whole_;
  std::set<std::string> names_;
  std::vector<SourcedCase> cases_;
};

}  // namespace

absl::StatusOr<std::vector<SourcedCase>> LoadMatrix(const std::string& path) {
  return Expander().Run(path);
}

absl::StatusOr<SourcedCase> LoadCase(const std::string& path) {
  SourcedCase loaded = {{}, path};
  if (const absl::StatusOr<Lines> lines = ReadTextFile(path, loaded.test_case); !lines.ok())
    return lines.status();
  const std::string cause = HeaderMistake(loaded.test_case);
  if (!cause.empty()) return InFile(path, MistakeAt(1, cause));
  return loaded;
}

}  // namespace osc::conformance
