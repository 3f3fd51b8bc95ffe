#include "osc/mpi/datatypes.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <initializer_list>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "osc/mpi/type_contents.h"
#include "transport/error.h"

namespace osc::mpi {

constinit PredefinedTypes predefined_types;

namespace {

constexpr Operators kCopies = Only(Op::kReplace) | Only(Op::kNoOp);
constexpr Operators kLogical = Only(Op::kLogicalAnd) | Only(Op::kLogicalOr) | Only(Op::kLogicalXor);

int64_t SizeOfType(MPI_Datatype handle) {
  MPI_Count size = 0;
  PMPI_Type_size_x(handle, &size);
  return size;
}

// Those of `candidates` differ in size. A type that none of them fits can only be copied.
Datatype Basic(int64_t size, std::span<const ElementType> candidates, Operators forbidden = 0) {
  for (const ElementType element : candidates) {
    if (static_cast<int64_t>(SizeOf(element)) != size) continue;
    return {Layout::Of(element), Layout::Of(element), forbidden};
  }
  const Layout bytes = Layout::Bytes(static_cast<size_t>(size));
  return {bytes, bytes, ~kCopies};
}

using enum ElementType;
constexpr std::array kSigned = {kInt8, kInt16, kInt32, kInt64};
constexpr std::array kUnsigned = {kUint8, kUint16, kUint32, kUint64};
// No long double: Fortran's 16-byte real is another format.
constexpr std::array kReal = {kFloat16, kFloat, kDouble};
constexpr std::array kComplex = {kComplexFloat, kComplexDouble};

constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

// Tries one multiplier after another until the types all have slots of their own.
void AddPredefined(MPI_Datatype handle, const Datatype& type) {
  const bool dense = type.data.size() == type.elements.size();
  std::vector<PredefinedType> homeless = {{.handle = BitsOf(handle),
                                           .type = new Datatype(type),
                                           .size = static_cast<uint32_t>(type.data.size()),
                                           .element = type.elements.element().value_or(kByte),
                                           .plain = dense&& type.forbidden == 0}};
  while (!homeless.empty()) {
    PredefinedType& slot = predefined_types.SlotOf(homeless.back().handle);
    if (slot.type == nullptr || slot.handle == homeless.back().handle) {
      slot = homeless.back();
      homeless.pop_back();
      continue;
    }
    for (PredefinedType& placed : predefined_types.slots) {
      if (placed.type != nullptr) homeless.push_back(std::exchange(placed, {}));
    }
    predefined_types.multiplier = predefined_types.multiplier * kGoldenRatio + kGoldenRatio;
  }
}

void AddBasic(std::initializer_list<MPI_Datatype> handles, std::span<const ElementType> candidates,
              Operators forbidden = 0) {
  for (MPI_Datatype handle : handles) {
    if (handle == MPI_DATATYPE_NULL) continue;
    AddPredefined(handle, Basic(SizeOfType(handle), candidates, forbidden));
  }
}

template <typename Value>
void AddPair(MPI_Datatype handle) {
  using Pair = Located<Value>;
  const std::array<Layout::Field, 2> fields = {
      {{0, 1, Layout::Bytes(sizeof(Value))},
       {offsetof(Pair, location), 1, Layout::Bytes(sizeof(int))}}};
  AddPredefined(handle,
                {*Layout::Resized(*Layout::Struct(fields), 0, sizeof(Pair)), Layout::Of<Pair>()});
}

void AddAllPredefined() {
  AddBasic({MPI_CHAR,    MPI_SIGNED_CHAR, MPI_WCHAR,    MPI_SHORT,    MPI_INT,
            MPI_LONG,    MPI_LONG_LONG,   MPI_INT8_T,   MPI_INT16_T,  MPI_INT32_T,
            MPI_INT64_T, MPI_AINT,        MPI_OFFSET,   MPI_COUNT,    MPI_CHARACTER,
            MPI_INTEGER, MPI_INTEGER1,    MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8},
           kSigned);
  AddBasic({MPI_UNSIGNED_CHAR, MPI_UNSIGNED_SHORT, MPI_UNSIGNED, MPI_UNSIGNED_LONG,
            MPI_UNSIGNED_LONG_LONG, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T},
           kUnsigned);
  AddBasic({MPI_FLOAT, MPI_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION, MPI_REAL4, MPI_REAL8}, kReal);
  AddBasic({MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX,
            MPI_CXX_DOUBLE_COMPLEX, MPI_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX8, MPI_COMPLEX16},
           kComplex);
  AddBasic({MPI_LONG_DOUBLE}, std::array{kLongDouble});
  AddBasic({MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX},
           std::array{kComplexLongDouble});
  AddBasic({MPI_BYTE, MPI_PACKED}, std::array{kByte});
  AddBasic({MPI_C_BOOL, MPI_CXX_BOOL}, std::array{kBool});
  AddBasic({MPI_LOGICAL}, kSigned, ~(kLogical | kCopies));
#ifdef MPI_LOGICAL8
  AddBasic({MPI_LOGICAL1, MPI_LOGICAL2, MPI_LOGICAL4, MPI_LOGICAL8}, kSigned,
           ~(kLogical | kCopies));
#endif
#ifdef MPIX_C_FLOAT16
  AddBasic({MPIX_C_FLOAT16}, kReal);
#endif
  AddBasic({MPI_2INT, MPI_2INTEGER}, std::array{kIntInt});
  AddBasic({MPI_2REAL, MPI_2DOUBLE_PRECISION}, std::array{kFloatFloat, kDoubleDouble});
  AddPair<short>(MPI_SHORT_INT);
  AddPair<long>(MPI_LONG_INT);
  AddPair<float>(MPI_FLOAT_INT);
  AddPair<double>(MPI_DOUBLE_INT);
  AddPair<long double>(MPI_LONG_DOUBLE_INT);
}

// The host knows the bounds best: it pads structs, and heeds MPI_LB and MPI_UB.
absl::StatusOr<Layout> WithBoundsOf(MPI_Datatype handle, const absl::StatusOr<Layout>& layout) {
  OSC_RETURN_IF_ERROR(layout.status());
  MPI_Count lower_bound = 0;
  MPI_Count extent = 0;
  PMPI_Type_get_extent_x(handle, &lower_bound, &extent);
  if (layout->lower_bound() == lower_bound && layout->extent() == extent) return layout;
  return Layout::Resized(*layout, lower_bound, extent);
}

absl::StatusOr<Datatype> Decode(MPI_Datatype handle, const Contents& contents) {
  const int64_t size = SizeOfType(handle);
  if (size == 0) {
    OSC_ASSIGN_OR_RETURN(const Layout empty, WithBoundsOf(handle, Layout::Bytes(0)));
    return Datatype{empty, empty};
  }
  if (contents.combiner == MPI_COMBINER_NAMED) return Basic(size, {});
  if (contents.combiner == MPI_COMBINER_F90_INTEGER) return Basic(size, kSigned);
  if (contents.combiner == MPI_COMBINER_F90_REAL) return Basic(size, kReal);
  if (contents.combiner == MPI_COMBINER_F90_COMPLEX) return Basic(size, kComplex);

  absl::InlinedVector<Layout, 1> data_parts;
  absl::InlinedVector<Layout, 1> element_parts;
  Operators forbidden = 0;
  bool padded = false;
  for (MPI_Datatype type : contents.types) {
    const Datatype* const predefined = PredefinedSlot(type).type;
    OSC_ASSIGN_OR_RETURN(Datatype part, predefined ? *predefined : Decode(type, Contents(type)));
    forbidden |= part.forbidden;
    padded = padded || part.data.element() != part.elements.element() ||
             part.data.size() != part.elements.size();
    data_parts.push_back(std::move(part.data));
    element_parts.push_back(std::move(part.elements));
  }
  const auto build = [&](std::span<const Layout> parts) {
    return WithBoundsOf(handle, contents.Construct(parts));
  };
  OSC_ASSIGN_OR_RETURN(const Layout data, build(data_parts));
  if (!padded) return Datatype{data, data, forbidden};
  OSC_ASSIGN_OR_RETURN(const Layout elements, build(element_parts));
  return Datatype{data, elements, forbidden};
}

// The last few simple types that a thread has decoded, by how they were constructed. Libraries such
// as ARMCI make, use and free the same ones again and again. A repeat also keeps the identity under
// which its targets have cached it.
class SimpleTypes {
 public:
  static bool Admits(const Contents& contents) {
    return contents.numbers.size() <= Contents::kFew && contents.types.size() == 1 &&
           PredefinedSlot(contents.types[0]).type != nullptr;
  }
  // Not a thread_local object, which would be gone before exit handlers make their last calls.
  static SimpleTypes& OfThisThread() {
    static const pthread_key_t key = [] {
      pthread_key_t made = {};
      if (pthread_key_create(&made, [](void* types) { delete static_cast<SimpleTypes*>(types); })) {
        Die("there is no thread-specific key left");
      }
      return made;
    }();
    auto* types = static_cast<SimpleTypes*>(pthread_getspecific(key));
    if (types == nullptr) pthread_setspecific(key, types = new SimpleTypes);
    return *types;
  }

  absl::StatusOr<const Datatype*> Find(MPI_Datatype handle, const Contents& contents) {
    const auto matches = [&](const Entry& entry) {
      return entry.combiner == contents.combiner && entry.inner == contents.types[0] &&
             entry.numbers == contents.numbers;
    };
    auto entry = std::ranges::find_if(entries_, matches);
    if (entry == entries_.end()) {
      OSC_ASSIGN_OR_RETURN(Datatype type, Decode(handle, contents));
      entry = std::ranges::min_element(entries_, {}, &Entry::used);
      *entry = {contents.combiner, contents.types[0], contents.numbers, std::move(type)};
    }
    entry->used = ++uses_;
    return &*entry->type;
  }

 private:
  struct Entry {
    int combiner = MPI_COMBINER_NAMED;
    MPI_Datatype inner = MPI_DATATYPE_NULL;
    Contents::NumberList numbers;
    std::optional<Datatype> type;
    uint64_t used = 0;
  };

  std::array<Entry, 16> entries_;
  uint64_t uses_ = 0;
};

// Handles are reused, so a decoded type is kept as an attribute and dies with it.
int cache_keyval = MPI_KEYVAL_INVALID;
std::atomic<uint64_t> types_freed = 0;

const Datatype* Cached(MPI_Datatype handle) {
  Datatype* type = nullptr;
  int found = 0;
  PMPI_Type_get_attr(handle, cache_keyval, &type, &found);
  return found != 0 ? type : nullptr;
}

int Uncache(MPI_Datatype /*handle*/, int /*keyval*/, void* type, void* /*extra*/) {
  ++types_freed;
  delete static_cast<Datatype*>(type);
  return MPI_SUCCESS;
}

const Datatype* Cache(MPI_Datatype handle, Datatype decoded) {
  // Setting the attribute twice would delete a value that another thread is using.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const Datatype* type = Cached(handle)) return type;
  auto* const type = new Datatype(std::move(decoded));
  PMPI_Type_set_attr(handle, cache_keyval, type);
  return type;
}

// The host's look-up of an attribute costs more than a small transfer.
struct Recent {
  MPI_Datatype handle;
  const Datatype* type;
  uint64_t freed_before;
  // Look-ups here that found no attribute.
  unsigned misses;
};

[[gnu::noinline]] absl::StatusOr<const Datatype*> FindOrDecode(MPI_Datatype handle,
                                                               Recent& recent) {
  if (handle == MPI_DATATYPE_NULL || BitsOf(handle) == 0) {
    return Error(ErrorClass::kType, "a datatype is null");
  }
  const uint64_t freed = types_freed.load(std::memory_order_relaxed);
  const Datatype* type = Cached(handle);
  if (type == nullptr) {
    const Contents contents(handle);
    if (SimpleTypes::Admits(contents)) {
      OSC_ASSIGN_OR_RETURN(type, SimpleTypes::OfThisThread().Find(handle, contents));
      // An attribute costs as much as many look-ups, so only a type that may be lasting gets one.
      constexpr unsigned kMissesPerAttribute = 32;
      if (++recent.misses % kMissesPerAttribute != 0) return type;
      type = Cache(handle, *type);
    } else {
      OSC_ASSIGN_OR_RETURN(Datatype decoded, Decode(handle, contents));
      type = Cache(handle, std::move(decoded));
    }
  }
  recent = {handle, type, freed, recent.misses};
  return type;
}

}  // namespace

void LoadPredefinedTypes() {
  static std::once_flag loaded;
  std::call_once(loaded, [] {
    AddAllPredefined();
    PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, Uncache, &cache_keyval, nullptr);
  });
}

absl::StatusOr<const Datatype*> FindDerivedDatatype(MPI_Datatype handle) {
  constexpr int kRecentBits = 6;
  thread_local constinit std::array<Recent, size_t{1} << kRecentBits> recents = {};
  Recent& recent = recents[BitsOf(handle) * kGoldenRatio >> (64 - kRecentBits)];
  if (recent.type != nullptr && recent.handle == handle &&
      recent.freed_before == types_freed.load(std::memory_order_relaxed)) [[likely]] {
    return recent.type;
  }
  return FindOrDecode(handle, recent);
}

}  // namespace osc::mpi
