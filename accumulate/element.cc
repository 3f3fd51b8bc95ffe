#include "accumulate/element.h"

namespace osc {
namespace {

template <typename Enum, size_t kCount>
std::string_view Lookup(const std::array<std::string_view, kCount>& names, Enum value) {
  const auto index = static_cast<size_t>(value);
  return index < kCount ? names[index] : "unknown";
}

}  // namespace

std::string_view Name(ElementType type) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"byte",          "bool",           "int8",
                                       "uint8",         "int16",          "uint16",
                                       "int32",         "uint32",         "int64",
                                       "uint64",        "float16",        "bfloat16",
                                       "float",         "double",         "long_double",
                                       "complex_float", "complex_double", "complex_long_double",
                                       "short_int",     "int_int",        "long_int",
                                       "float_int",     "double_int",     "long_double_int",
                                       "float_float",   "double_double"});
  static_assert(kNames.size() == kElementTypeCount);
  return Lookup(kNames, type);
}

std::string_view Name(Op op) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"sum", "product", "min", "max", "logical_and", "logical_or", "logical_xor", "bit_and",
       "bit_or", "bit_xor", "minloc", "maxloc", "replace", "no_op"});
  static_assert(kNames.size() == kOpCount);
  return Lookup(kNames, op);
}

}  // namespace osc
