// Where the elements of a transfer lie in memory: MPI's derived datatypes.
//
//   // One column of a row-major matrix of doubles.
//   OSC_ASSIGN_OR_RETURN(const osc::Layout column,
//                        osc::Layout::Strided(rows, 1, columns, osc::Layout::Of<double>()));
//
// Sizes and bounds follow MPI's type maps, except that no padding is added for alignment: give a
// struct its sizeof with Resized. Negative counts, and sizes or bounds that overflow 64 bits, are
// refused.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "accumulate/element.h"
#include "accumulate/element_of.h"
#include "transport/layout/shape.h"

namespace osc {

// Immutable, cheap to copy, and safe to share between threads.
class Layout {
 public:
  struct Field;
  // Which index of an array varies fastest: the last, as in C, or the first, as in Fortran.
  enum class Order : uint8_t { kRowMajor, kColumnMajor };

  // These three allocate nothing.
  static Layout Of(ElementType type) { return {transport::Shape::Bytes(SizeOf(type)), type}; }
  template <Element T>
  static Layout Of() {
    return Of(kElementTypeOf<T>);
  }
  static Layout Bytes(size_t size) { return {transport::Shape::Bytes(size), ElementType::kByte}; }

  static absl::StatusOr<Layout> Contiguous(int64_t count, const Layout& inner);

  // `count` blocks of `block_length` copies of `inner`. Strides and displacements are in extents of
  // `inner`, or in bytes where the name says so.
  static absl::StatusOr<Layout> Strided(int64_t count, int64_t block_length, int64_t stride,
                                        const Layout& inner);
  static absl::StatusOr<Layout> StridedBytes(int64_t count, int64_t block_length, int64_t stride,
                                             const Layout& inner);

  // Block i holds `lengths[i]` copies of `inner` and begins at `displacements[i]`.
  static absl::StatusOr<Layout> Indexed(std::span<const int64_t> lengths,
                                        std::span<const int64_t> displacements,
                                        const Layout& inner);
  static absl::StatusOr<Layout> IndexedBytes(std::span<const int64_t> lengths,
                                             std::span<const int64_t> displacements,
                                             const Layout& inner);
  static absl::StatusOr<Layout> IndexedBlock(int64_t length, std::span<const int64_t> displacements,
                                             const Layout& inner);

  // The box of `subsizes` at `starts` in an array of `sizes`. Its extent is the whole array's.
  static absl::StatusOr<Layout> Subarray(std::span<const int64_t> sizes,
                                         std::span<const int64_t> subsizes,
                                         std::span<const int64_t> starts, const Layout& inner,
                                         Order order = Order::kRowMajor);

  static absl::StatusOr<Layout> Struct(std::span<const Field> fields);

  // The same data with other bounds, in bytes.
  static absl::StatusOr<Layout> Resized(const Layout& inner, int64_t lower_bound, int64_t extent);

  const transport::Shape& shape() const { return shape_; }
  // Empty if the data mixes element types; such a layout cannot be accumulated.
  std::optional<ElementType> element() const { return element_; }
  // Bytes of data.
  uint64_t size() const { return shape_.size(); }
  // The distance between repetitions, in bytes.
  int64_t extent() const { return shape_.extent(); }
  int64_t lower_bound() const { return shape_.lower_bound(); }

 private:
  Layout(transport::Shape shape, std::optional<ElementType> element)
      : shape_(std::move(shape)), element_(element) {}

  // Names `call` in the error, if there is one.
  static absl::StatusOr<Layout> From(const char* call, absl::StatusOr<transport::Shape> shape,
                                     std::optional<ElementType> element);

  transport::Shape shape_;
  std::optional<ElementType> element_;
};

// `count` copies of `layout`, starting `offset` bytes into a struct.
struct Layout::Field {
  int64_t offset;
  int64_t count;
  Layout layout;
};

}  // namespace osc
