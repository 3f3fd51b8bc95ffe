#include "benchmarks/worker/spec.h"

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <map>
#include <numeric>
#include <sstream>
#include <utility>

namespace osc::bench {
namespace {

class Fields {
 public:
  explicit Fields(const std::string& text) {
    std::istringstream words(text);
    for (std::string word; words >> word;) {
      const size_t equals = word.find('=');
      if (equals == std::string::npos) Die("'" + word + "' is not NAME=VALUE");
      values_[word.substr(0, equals)] = word.substr(equals + 1);
    }
  }

  std::string Text(const std::string& name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) Die("the workload has no " + name);
    return found->second;
  }
  int Number(const std::string& name) const {
    const std::string text = Text(name);
    int number = -1;
    std::from_chars(text.data(), text.data() + text.size(), number);
    if (number < 0) Die(name + " is '" + text + "', which is not a count");
    return number;
  }
  // `names` are in the order of the enumeration.
  template <typename Enum>
  Enum Choice(const std::string& name, std::initializer_list<const char*> names) const {
    int index = 0;
    for (const char* candidate : names) {
      if (Text(name) == candidate) return static_cast<Enum>(index);
      ++index;
    }
    Die("there is no " + name + " '" + Text(name) + "'");
  }

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace

Spec ParseSpec(const std::string& text) {
  const Fields fields(text);
  return {
      .kind = fields.Text("kind"),
      .call =
          fields.Choice<Call>("call", {"put", "get", "accumulate", "fetch", "swap", "increment"}),
      .type =
          fields.Choice<Type>("type", {"uint8", "int32", "int64", "float", "double", "complex"}),
      .reduction = fields.Choice<Reduction>("op", {"sum", "max", "xor", "replace", "no_op"}),
      .sync = fields.Choice<Sync>("sync", {"flush", "flush_local", "flush_all", "request", "lock",
                                           "lock_shared", "lock_all", "fence", "pscw"}),
      .memory =
          fields.Choice<Memory>("memory", {"allocate", "shared", "create", "alloc_mem", "dynamic"}),
      .layout = fields.Choice<Scatter>("layout", {"none", "vector", "face", "indexed", "ragged"}),
      .count = fields.Number("count"),
      .offset = fields.Number("offset"),
      .blocks = fields.Number("blocks"),
      .stride = fields.Number("stride"),
      .batch = fields.Number("batch"),
      .threads = fields.Number("threads"),
      .pause_us = fields.Number("pause_us"),
      .alike = fields.Number("alike") != 0,
      .fresh = fields.Number("fresh") != 0,
      .contended = fields.Number("contended") != 0,
      .computes = fields.Number("computes") != 0,
  };
}

size_t SizeOf(Type type) {
  constexpr size_t kSizes[] = {1, 4, 8, 4, 8, 16};
  return kSizes[static_cast<size_t>(type)];
}

Geometry::Geometry(const Spec& spec) {
  const auto add = [this](int start, int length) {
    starts.push_back(start);
    lengths.push_back(length);
    elements += length;
  };
  switch (spec.layout) {
    case Scatter::kNone:
      add(0, spec.count);
      extent = spec.count;
      break;
    case Scatter::kVector:
      for (int i = 0; i < spec.blocks; ++i) add(i * spec.stride, spec.count);
      extent = spec.blocks * spec.stride;
      break;
    case Scatter::kFace: {
      const int side = spec.blocks + 2;
      for (int z = 1; z <= spec.blocks; ++z) {
        for (int y = 1; y <= spec.blocks; ++y) add((z * side + y) * side + 1, spec.count);
      }
      extent = side * side * side;
      break;
    }
    case Scatter::kIndexed:
    case Scatter::kRagged:
      for (const int slot : Draw(spec.blocks, spec.blocks * spec.stride)) {
        const int cut = static_cast<int>(Mix(static_cast<uint64_t>(slot)) >> 33) % spec.count;
        add(slot * spec.count, spec.count - (spec.layout == Scatter::kRagged ? cut : 0));
      }
      extent = spec.blocks * spec.stride * spec.count;
      break;
  }
}

std::vector<int> Draw(int count, int limit) {
  std::vector<int> numbers(static_cast<size_t>(limit));
  std::iota(numbers.begin(), numbers.end(), 0);
  for (size_t i = 0; i < static_cast<size_t>(count); ++i) {
    std::swap(numbers[i], numbers[i + Mix(i) % (numbers.size() - i)]);
  }
  numbers.resize(static_cast<size_t>(count));
  return numbers;
}

void Die(const std::string& message) {
  std::fprintf(stderr, "osc_bench worker: %s\n", message.c_str());
  std::_Exit(EXIT_FAILURE);
}

}  // namespace osc::bench
