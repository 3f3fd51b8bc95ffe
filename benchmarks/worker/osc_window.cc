#include "benchmarks/worker/osc_window.h"

namespace osc::bench {
namespace {

ElementType ElementOf(Type type) {
  using enum ElementType;
  constexpr ElementType kTypes[] = {kUint8, kInt32, kInt64, kFloat, kDouble, kComplexDouble};
  return kTypes[static_cast<size_t>(type)];
}

absl::StatusOr<Layout> MakeLayout(const Spec& spec, const Geometry& geometry) {
  const Layout element = Layout::Of(ElementOf(spec.type));
  if (spec.layout == Scatter::kVector) {
    return Layout::Strided(spec.blocks, spec.count, spec.stride, element);
  }
  if (spec.layout == Scatter::kFace) {
    using Triple = std::array<int64_t, 3>;
    const int64_t side = spec.blocks + 2;
    return Layout::Subarray(Triple{side, side, side}, Triple{spec.blocks, spec.blocks, spec.count},
                            Triple{1, 1, 1}, element);
  }
  const std::vector<int64_t> starts(geometry.starts.begin(), geometry.starts.end());
  if (spec.layout == Scatter::kIndexed) return Layout::IndexedBlock(spec.count, starts, element);
  const std::vector<int64_t> lengths(geometry.lengths.begin(), geometry.lengths.end());
  return Layout::Indexed(lengths, starts, element);
}

[[gnu::always_inline]] inline absl::Status Issue(UntypedWindow& window, Call call, Reduction op,
                                                 const Origin& from, void* into,
                                                 const Target& target, Request* request) {
  if (call == Call::kPut) return window.Put(from, target, request);
  if (call == Call::kAccumulate) return window.Accumulate(from, target, OpOf(op), request);
  const Result result = {into, from.count, from.layout};
  if (call == Call::kGet) return window.Get(result, target, request);
  return window.GetAccumulate(from, result, target, OpOf(op), request);
}

// Calls body(operator). No-op becomes a sum unless the call fetches, as it would not compile.
template <bool kFetches, typename Body>
auto WithOperator(Reduction op, Body body) {
  if (op == Reduction::kMax) return body(kMax);
  if (op == Reduction::kXor) return body(kBitXor);
  if (op == Reduction::kReplace) return body(kReplace);
  if constexpr (kFetches) {
    if (op == Reduction::kNoOp) return body(kNoOp);
  }
  return body(kSum);
}

absl::StatusOr<UntypedWindow> MakeUntyped(const Group& group, Memory memory, void* own,
                                          int64_t size, int64_t unit) {
  if (memory == Memory::kAllocate) return UntypedWindow::Allocate(group, size, unit);
  if (memory == Memory::kShared) return UntypedWindow::AllocateShared(group, size, unit);
  if (memory == Memory::kDynamic) return UntypedWindow::CreateDynamic(group);
  return UntypedWindow::Create(group, own, size, unit);
}

absl::StatusOr<Window<Word>> MakeTyped(const Group& group, Memory memory, void* own, size_t count) {
  if (memory == Memory::kAllocate) return Window<Word>::Allocate(group, count);
  if (memory == Memory::kShared) return Window<Word>::AllocateShared(group, count);
  if (memory == Memory::kDynamic) return Window<Word>::CreateDynamic(group);
  return Window<Word>::Create(group, {static_cast<Word*>(own), count});
}

}  // namespace

void DieOf(const absl::Status& status) { Die(std::string(status.message())); }

Op OpOf(Reduction reduction) {
  static constexpr Op kOps[] = {Op::kSum, Op::kMax, Op::kBitXor, Op::kReplace, Op::kNoOp};
  return kOps[static_cast<size_t>(reduction)];
}

OscLayout::OscLayout(const Spec& spec, const Geometry& geometry)
    : there(Must(MakeLayout(spec, geometry))),
      here(spec.alike ? there : Layout::Of(ElementOf(spec.type))),
      count(spec.alike ? 1 : geometry.elements) {}

OwnMemory::OwnMemory(Memory memory, size_t size) : memory_(memory) {
  if (memory == Memory::kAllocMem) data_ = Must(AllocateMemory(size));
  if (memory == Memory::kCreate || memory == Memory::kDynamic) data_ = std::malloc(size);
}

OwnMemory::~OwnMemory() {
  if (memory_ == Memory::kAllocMem) {
    Must(FreeMemory(data_));
  } else {
    std::free(data_);
  }
}

void WindowBase::Adopt(const OscWorld& world, UntypedWindow& window) {
  untyped_ = &window;
  base_ = window.local().base;
  if (window.flavor() != Flavor::kDynamic || size_ == 0) return;
  base_ = own_.data();
  Attach(base_, size_);
  first_ = world.FromTarget(reinterpret_cast<int64_t>(base_));
  scale_ = unit_;
}

void UntypedAccess::Move(Call call, Reduction op, int64_t at, int count, const void* from,
                         void* into) {
  const size_t bytes = static_cast<size_t>(count) * size;
  if (call == Call::kPut) return Must(window.PutBytes(from, bytes, kTarget, at));
  if (call == Call::kGet) return Must(window.GetBytes(into, bytes, kTarget, at));
  const auto elements = static_cast<size_t>(count);
  Must(call == Call::kAccumulate
           ? window.AccumulateElements(from, elements, type, kTarget, at, OpOf(op))
           : window.GetAccumulateElements(from, into, elements, type, kTarget, at, OpOf(op)));
}

void UntypedAccess::Move(Call call, Reduction op, int64_t at, const OscLayout& layout,
                         const void* from, void* into) {
  Must(Issue(window, call, op, {from, layout.count, layout.here}, into,
             {kTarget, at, 1, layout.there}, nullptr));
}

void UntypedAccess::Request(Call call, Reduction op, int64_t at, int count, const void* from,
                            void* into) {
  Must(Issue(window, call, op, {from, count, element}, into, {kTarget, at, count, element},
             &requests.emplace_back()));
}

void UntypedAccess::Complete(Sync sync) {
  if (sync == Sync::kFlush) return Flush();
  if (sync == Sync::kRequest) return WaitAll(requests);
  Must(sync == Sync::kFlushLocal ? window.FlushLocal(kTarget) : window.FlushAll());
}

Untyped::Untyped(const OscWorld& world, Memory memory, Type type, int64_t count)
    : WindowBase(memory, type, count),
      window_(Must(MakeUntyped(world, memory, own_.data(), size_, unit_))),
      element_(osc::Layout::Of(ElementOf(type))),
      access_{window_, ElementOf(type), SizeOf(type), element_, requests_} {
  Adopt(world, window_);
}

Typed::Typed(const OscWorld& world, Memory memory, Type type, int64_t count)
    : WindowBase(memory, type, count),
      window_(Must(MakeTyped(world, memory, own_.data(), static_cast<size_t>(count)))) {
  Adopt(world, window_.untyped());
}

void MoveWords(Transfers<Word>& epoch, Call call, Reduction op, size_t at,
               std::span<const Word> from, std::span<Word> into) {
  if (call == Call::kPut) return epoch.Put(kTarget, at, from);
  if (call == Call::kGet) return epoch.Get(kTarget, at, into);
  if (call == Call::kAccumulate) {
    return WithOperator<false>(op, [&](auto how) { epoch.Accumulate(kTarget, at, from, how); });
  }
  WithOperator<true>(op, [&](auto how) { epoch.GetAccumulate(kTarget, at, from, into, how); });
}

void MoveWords(Transfers<Word>& epoch, Call call, Reduction op, size_t at, const OscLayout& layout,
               const Word* from, Word* into) {
  const Laid<const Word> source = {from, layout.here, layout.count};
  const Laid<Word> result = {into, layout.here, layout.count};
  if (call == Call::kPut) return epoch.Put(kTarget, at, layout.there, source);
  if (call == Call::kGet) return epoch.Get(kTarget, at, layout.there, result);
  if (call == Call::kAccumulate) {
    return WithOperator<false>(
        op, [&](auto how) { epoch.Accumulate(kTarget, at, layout.there, source, how); });
  }
  WithOperator<true>(
      op, [&](auto how) { epoch.GetAccumulate(kTarget, at, layout.there, source, result, how); });
}

Request RequestWords(LockEpoch<Word>& epoch, Call call, Reduction op, size_t at,
                     std::span<const Word> from, std::span<Word> into) {
  if (call == Call::kPut) return Must(epoch.RequestPut(kTarget, at, from));
  if (call == Call::kGet) return Must(epoch.RequestGet(kTarget, at, into));
  if (call == Call::kAccumulate) {
    return Must(WithOperator<false>(
        op, [&](auto how) { return epoch.RequestAccumulate(kTarget, at, from, how); }));
  }
  return Must(WithOperator<true>(
      op, [&](auto how) { return epoch.RequestGetAccumulate(kTarget, at, from, into, how); }));
}

}  // namespace osc::bench
