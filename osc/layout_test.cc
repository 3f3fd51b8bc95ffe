#include "osc/layout.h"

#include <limits>
#include <numeric>
#include <vector>

#include "gtest/gtest.h"
#include "transport/error.h"
#include "transport/layout/pattern.h"

namespace osc {
namespace {

using List = std::vector<int64_t>;
using Fields = std::vector<Layout::Field>;

constexpr int64_t kMax = std::numeric_limits<int64_t>::max();

const Layout kCell = Layout::Of<int64_t>();

// The indices of the cells that `count` repetitions cover, in order.
List Cells(const absl::StatusOr<Layout>& layout, uint64_t count = 1) {
  constexpr int64_t kMargin = 100;
  List memory(3 * kMargin);
  std::iota(memory.begin(), memory.end(), -kMargin);
  List cells(count * layout.value().size() / sizeof(int64_t));
  Pack(transport::Pattern::Of(layout->shape(), count).value(),
       reinterpret_cast<const std::byte*>(&memory[kMargin]), 0,
       std::as_writable_bytes(std::span(cells)));
  return cells;
}

// Size, lower bound and extent.
List Measures(const absl::StatusOr<Layout>& layout) {
  return {static_cast<int64_t>(layout.value().size()), layout->lower_bound(), layout->extent()};
}

void ExpectRefused(const absl::StatusOr<Layout>& layout, ErrorClass error_class, const char* text) {
  EXPECT_EQ(ErrorClassOf(layout.status()), error_class) << text;
  EXPECT_NE(layout.status().message().find(text), std::string::npos) << layout.status();
}

TEST(Layout, Elements) {
  EXPECT_EQ(Measures(Layout::Of<float>()), (List{4, 0, 4}));
  EXPECT_EQ(Layout::Of<Located<double>>().element(), ElementType::kDoubleInt);
  EXPECT_EQ(Measures(Layout::Bytes(5)), (List{5, 0, 5}));
  EXPECT_EQ(Layout::Bytes(5).element(), ElementType::kByte);
}

TEST(Layout, Contiguous) {
  const auto three = Layout::Contiguous(3, kCell);
  EXPECT_EQ(Cells(three, 2), (List{0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(three->shape().contiguous());
  EXPECT_EQ(three->element(), ElementType::kInt64);
  EXPECT_EQ(Measures(Layout::Contiguous(0, kCell)), (List{0, 0, 0}));
}

TEST(Layout, Strided) {
  EXPECT_EQ(Cells(Layout::Strided(2, 2, 5, kCell), 2), (List{0, 1, 5, 6, 7, 8, 12, 13}));
  EXPECT_EQ(Cells(Layout::StridedBytes(3, 1, -16, kCell)), (List{0, -2, -4}));
  EXPECT_EQ(Measures(Layout::Strided(3, 1, -2, kCell)), (List{24, -32, 40}));
  EXPECT_EQ(Cells(Layout::Strided(2, 1, 3, *Layout::Strided(2, 1, 2, kCell))), (List{0, 2, 9, 11}));
}

TEST(Layout, Indexed) {
  const auto indexed = Layout::Indexed(List{2, 0, 1}, List{4, 90, -1}, kCell);
  EXPECT_EQ(Cells(indexed), (List{4, 5, -1}));
  EXPECT_EQ(Measures(indexed), (List{24, -8, 56}));
  EXPECT_EQ(Cells(Layout::IndexedBytes(List{1, 2}, List{40, 8}, kCell)), (List{5, 1, 2}));
  EXPECT_EQ(Cells(Layout::IndexedBlock(2, List{7, 0, 3}, kCell)), (List{7, 8, 0, 1, 3, 4}));
  EXPECT_EQ(Measures(Layout::Indexed({}, {}, kCell)), (List{0, 0, 0}));
}

TEST(Layout, Subarray) {
  const auto box = Layout::Subarray(List{4, 5}, List{2, 2}, List{1, 3}, kCell);
  EXPECT_EQ(Cells(box, 2), (List{8, 9, 13, 14, 28, 29, 33, 34}));
  EXPECT_EQ(Measures(box), (List{32, 0, 160}));
  EXPECT_EQ(Cells(Layout::Subarray(List{4, 5}, List{2, 2}, List{1, 3}, kCell,
                                   Layout::Order::kColumnMajor)),
            (List{13, 14, 17, 18}));
  EXPECT_EQ(Cells(Layout::Subarray(List{2, 3, 4}, List{2, 2, 1}, List{0, 1, 3}, kCell)),
            (List{7, 11, 19, 23}));
  EXPECT_EQ(Measures(Layout::Subarray(List{4, 5}, List{0, 2}, List{4, 3}, kCell)),
            (List{0, 0, 160}));
}

TEST(Layout, StructHasAnElementTypeOnlyIfItsDataDoes) {
  const Layout real = Layout::Of<double>();
  const auto mixed = Layout::Struct(Fields{{16, 2, kCell}, {0, 1, real}});
  EXPECT_EQ(Cells(mixed), (List{2, 3, 0}));
  EXPECT_EQ(mixed->element(), std::nullopt);
  EXPECT_EQ(Layout::Contiguous(2, *mixed)->element(), std::nullopt);
  EXPECT_EQ(Layout::Struct(Fields{{0, 0, real}, {0, 1, kCell}, {16, 1, kCell}})->element(),
            ElementType::kInt64);
}

TEST(Layout, ResizedBoundsOutrankData) {
  const Layout column = *Layout::Resized(*Layout::Strided(2, 1, 3, kCell), 0, 8);
  EXPECT_EQ(Cells(Layout::Contiguous(3, column)), (List{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(Measures(Layout::Struct(Fields{{8, 1, column}, {80, 1, kCell}})), (List{24, 8, 8}));
}

TEST(Layout, RefusalsNameTheCallAndTheCause) {
  using enum ErrorClass;
  ExpectRefused(Layout::Contiguous(-1, kCell), kCount, "Layout::Contiguous: count -1 is negative");
  ExpectRefused(Layout::Strided(1, -2, 1, kCell), kCount, "block length -2");
  ExpectRefused(Layout::Indexed(List{-3}, List{0}, kCell), kCount, "block length -3");
  ExpectRefused(Layout::IndexedBlock(-4, {}, kCell), kCount, "block length -4");
  ExpectRefused(Layout::Struct(Fields{{0, -5, kCell}}), kCount, "count -5");
  ExpectRefused(Layout::Indexed(List{1}, List{0, 1}, kCell), kArg, "1 lengths but 2 displacements");
  ExpectRefused(Layout::Subarray({}, {}, {}, kCell), kArg, "one or more dimensions");
  ExpectRefused(Layout::Subarray(List{4}, List{2}, List{3}, kCell), kArg, "do not fit in 4");
  ExpectRefused(Layout::Subarray(List{4}, List{2}, List{-1}, kCell), kArg, "from -1");
  ExpectRefused(Layout::Subarray(List{kMax, 2}, List{1, 1}, List{0, 0}, kCell), kType, "overflow");
  ExpectRefused(Layout::Contiguous(kMax, kCell), kType, "overflow");
  ExpectRefused(Layout::Strided(2, 1, kMax, kCell), kType, "overflow");
  ExpectRefused(Layout::IndexedBlock(1, List{kMax / 4}, kCell), kType, "overflow");
  ExpectRefused(Layout::Resized(kCell, kMax, 1), kType, "overflow");
}

}  // namespace
}  // namespace osc
