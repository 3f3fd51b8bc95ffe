#include "osc/layout.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "transport/error.h"

namespace osc {
namespace {

using transport::Shape;

absl::StatusOr<uint64_t> Count(const char* what, int64_t count) {
  if (count >= 0) return static_cast<uint64_t>(count);
  return Error(ErrorClass::kCount, absl::StrCat(what, " ", count, " is negative"));
}

absl::StatusOr<int64_t> InBytes(int64_t distance, int64_t unit) {
  int64_t bytes = 0;
  if (!__builtin_mul_overflow(distance, unit, &bytes)) return bytes;
  return Error(ErrorClass::kType,
               absl::StrCat(distance, " extents of ", unit, " bytes overflow 64 bits"));
}

absl::StatusOr<Shape> StridedShape(int64_t count, int64_t block_length, int64_t stride,
                                   int64_t unit, const Shape& inner) {
  OSC_ASSIGN_OR_RETURN(const uint64_t blocks, Count("count", count));
  OSC_ASSIGN_OR_RETURN(const uint64_t length, Count("block length", block_length));
  OSC_ASSIGN_OR_RETURN(const int64_t bytes, InBytes(blocks > 1 ? stride : 0, unit));
  return Shape::Strided(blocks, length, bytes, inner);
}

absl::StatusOr<Shape> IndexedShape(std::span<const int64_t> lengths,
                                   std::span<const int64_t> displacements, int64_t unit,
                                   const Shape& inner) {
  if (lengths.size() != displacements.size()) {
    return Error(ErrorClass::kArg, absl::StrCat(lengths.size(), " lengths but ",
                                                displacements.size(), " displacements"));
  }
  if (std::optional<Shape> shape = Shape::TryIndexed(lengths, displacements, unit, inner)) {
    return *std::move(shape);
  }
  std::vector<Shape::Block> blocks;
  blocks.reserve(lengths.size());
  for (size_t i = 0; i < lengths.size(); ++i) {
    OSC_ASSIGN_OR_RETURN(const uint64_t length, Count("block length", lengths[i]));
    if (length == 0) continue;
    OSC_ASSIGN_OR_RETURN(const int64_t offset, InBytes(displacements[i], unit));
    blocks.push_back({offset, length, &inner});
  }
  return Shape::Blocks(blocks);
}

absl::StatusOr<Shape> IndexedBlockShape(int64_t length, std::span<const int64_t> displacements,
                                        const Shape& inner) {
  OSC_RETURN_IF_ERROR(Count("block length", length).status());
  if (auto shape = Shape::TryIndexed({&length, 1}, displacements, inner.extent(), inner)) {
    return *std::move(shape);
  }
  return IndexedShape(std::vector(displacements.size(), length), displacements, inner.extent(),
                      inner);
}

absl::StatusOr<Shape> SubarrayShape(std::span<const int64_t> sizes,
                                    std::span<const int64_t> subsizes,
                                    std::span<const int64_t> starts, Shape shape,
                                    Layout::Order order) {
  if (sizes.empty() || subsizes.size() != sizes.size() || starts.size() != sizes.size()) {
    return Error(ErrorClass::kArg,
                 absl::StrCat("needs one size, subsize and start for each of one or more ",
                              "dimensions, but got ", sizes.size(), ", ", subsizes.size(), " and ",
                              starts.size()));
  }
  for (size_t step = 0; step < sizes.size(); ++step) {
    const size_t i = order == Layout::Order::kColumnMajor ? step : sizes.size() - 1 - step;
    OSC_RETURN_IF_ERROR(Count("size", sizes[i]).status());
    OSC_ASSIGN_OR_RETURN(const uint64_t count, Count("subsize", subsizes[i]));
    if (starts[i] < 0 || starts[i] > sizes[i] - subsizes[i]) {
      return Error(ErrorClass::kArg,
                   absl::StrCat("in dimension ", i, ", ", subsizes[i], " elements from ", starts[i],
                                " do not fit in ", sizes[i]));
    }
    OSC_ASSIGN_OR_RETURN(const int64_t extent, InBytes(sizes[i], shape.extent()));
    const Shape::Block block = {starts[i] * shape.extent(), count, &shape};
    OSC_ASSIGN_OR_RETURN(const Shape slice, Shape::Blocks({&block, 1}));
    OSC_ASSIGN_OR_RETURN(shape, slice.Resized(0, extent));
  }
  return shape;
}

absl::StatusOr<Shape> StructShape(std::span<const Layout::Field> fields) {
  std::vector<Shape::Block> blocks;
  blocks.reserve(fields.size());
  for (const Layout::Field& field : fields) {
    OSC_ASSIGN_OR_RETURN(const uint64_t count, Count("count", field.count));
    blocks.push_back({field.offset, count, &field.layout.shape()});
  }
  return Shape::Blocks(blocks);
}

// Fields without data have no say.
std::optional<ElementType> CommonElement(std::span<const Layout::Field> fields) {
  const Layout* first = nullptr;
  for (const Layout::Field& field : fields) {
    if (field.count == 0 || field.layout.size() == 0) continue;
    if (first == nullptr) first = &field.layout;
    if (field.layout.element() != first->element()) return std::nullopt;
  }
  if (first != nullptr) return first->element();
  return fields.empty() ? ElementType::kByte : fields[0].layout.element();
}

}  // namespace

absl::StatusOr<Layout> Layout::From(const char* call, absl::StatusOr<Shape> shape,
                                    std::optional<ElementType> element) {
  if (!shape.ok()) return WithContext(absl::StrCat("Layout::", call), shape.status());
  return Layout(*std::move(shape), element);
}

absl::StatusOr<Layout> Layout::Contiguous(int64_t count, const Layout& inner) {
  return From("Contiguous", StridedShape(count, 1, 1, inner.extent(), inner.shape_),
              inner.element_);
}

absl::StatusOr<Layout> Layout::Strided(int64_t count, int64_t block_length, int64_t stride,
                                       const Layout& inner) {
  return From("Strided", StridedShape(count, block_length, stride, inner.extent(), inner.shape_),
              inner.element_);
}

absl::StatusOr<Layout> Layout::StridedBytes(int64_t count, int64_t block_length, int64_t stride,
                                            const Layout& inner) {
  return From("StridedBytes", StridedShape(count, block_length, stride, 1, inner.shape_),
              inner.element_);
}

absl::StatusOr<Layout> Layout::Indexed(std::span<const int64_t> lengths,
                                       std::span<const int64_t> displacements,
                                       const Layout& inner) {
  return From("Indexed", IndexedShape(lengths, displacements, inner.extent(), inner.shape_),
              inner.element_);
}

absl::StatusOr<Layout> Layout::IndexedBytes(std::span<const int64_t> lengths,
                                            std::span<const int64_t> displacements,
                                            const Layout& inner) {
  return From("IndexedBytes", IndexedShape(lengths, displacements, 1, inner.shape_),
              inner.element_);
}

absl::StatusOr<Layout> Layout::IndexedBlock(int64_t length, std::span<const int64_t> displacements,
                                            const Layout& inner) {
  return From("IndexedBlock", IndexedBlockShape(length, displacements, inner.shape_),
              inner.element_);
}

absl::StatusOr<Layout> Layout::Subarray(std::span<const int64_t> sizes,
                                        std::span<const int64_t> subsizes,
                                        std::span<const int64_t> starts, const Layout& inner,
                                        Order order) {
  return From("Subarray", SubarrayShape(sizes, subsizes, starts, inner.shape_, order),
              inner.element_);
}

absl::StatusOr<Layout> Layout::Struct(std::span<const Field> fields) {
  return From("Struct", StructShape(fields), CommonElement(fields));
}

absl::StatusOr<Layout> Layout::Resized(const Layout& inner, int64_t lower_bound, int64_t extent) {
  return From("Resized", inner.shape_.Resized(lower_bound, extent), inner.element_);
}

}  // namespace osc
