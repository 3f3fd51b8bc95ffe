// Maps C++ types to element types and back.
//
//   static_assert(osc::Element<long long>);
//   static_assert(osc::kElementTypeOf<long long> == osc::ElementType::kInt64);
//   static_assert(std::is_same_v<osc::CppType<osc::ElementType::kInt64>, int64_t>);
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "accumulate/element.h"
#include "accumulate/half.h"

namespace osc {
namespace element_internal {

// In the order of ElementType.
using Types =
    std::tuple<std::byte, bool, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t,
               uint64_t, Float16, BFloat16, float, double, long double, std::complex<float>,
               std::complex<double>, std::complex<long double>, Located<int16_t>, Located<int32_t>,
               Located<int64_t>, Located<float>, Located<double>, Located<long double>,
               Located<float, float>, Located<double, double>>;
static_assert(std::tuple_size_v<Types> == kElementTypeCount);

template <typename T>
concept Integer = std::is_integral_v<T> && !std::is_same_v<T, bool>;

// Whether two types have one representation, as long and long long may.
template <typename A, typename B>
inline constexpr bool kAlike = std::is_same_v<A, B>;
template <Integer A, Integer B>
inline constexpr bool kAlike<A, B> =
    (sizeof(A) == sizeof(B) && std::is_signed_v<A> == std::is_signed_v<B>);
template <typename A, typename LocationA, typename B, typename LocationB>
inline constexpr bool kAlike<Located<A, LocationA>, Located<B, LocationB>> =
    (kAlike<A, B> && kAlike<LocationA, LocationB>);

// kElementTypeCount if T is not among them.
template <typename T, typename... Candidates>
constexpr size_t IndexIn(const std::tuple<Candidates...>* /*types*/) {
  size_t index = 0;
  static_cast<void>(((kAlike<T, Candidates> || (++index, false)) || ...));
  return index;
}

template <typename T>
inline constexpr size_t kIndex = IndexIn<std::remove_cv_t<T>>(static_cast<Types*>(nullptr));

}  // namespace element_internal

template <typename T>
concept Element = (element_internal::kIndex<T> < kElementTypeCount);

template <Element T>
inline constexpr auto kElementTypeOf = static_cast<ElementType>(element_internal::kIndex<T>);

template <ElementType kType>
using CppType = std::tuple_element_t<static_cast<size_t>(kType), element_internal::Types>;

}  // namespace osc
