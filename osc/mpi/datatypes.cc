#include "osc/mpi/datatypes.h"

#include <algorithm>
#include <atomic>
#include <initializer_list>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "transport/error.h"

namespace osc::mpi {

constinit std::array<PredefinedType, size_t{1} << kPredefinedTypeBits> predefined_types = {};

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

void AddPredefined(MPI_Datatype handle, const Datatype& type) {
  const ElementType element = type.elements.element().value_or(kByte);
  const bool dense = type.data.size() == type.elements.size();
  PredefinedSlot(handle) = {.handle = BitsOf(handle),
                            .type = new Datatype(type),
                            .dense_size = dense ? static_cast<uint32_t>(type.data.size()) : 0,
                            .element = element,
                            .plain = type.forbidden == 0};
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

// How a type was constructed.
class Contents {
 public:
  explicit Contents(MPI_Datatype handle);
  Contents(const Contents&) = delete;
  Contents& operator=(const Contents&) = delete;
  ~Contents() {
    for (MPI_Datatype& type : types) {
      if (!IsPermanent(EnvelopeOf(type).combiner)) PMPI_Type_free(&type);
    }
  }

  int combiner;
  // The constructor's integer arguments in order, whatever their C types.
  std::vector<int64_t> numbers;
  std::vector<MPI_Datatype> types;

 private:
#if MPI_VERSION >= 4
  using Length = MPI_Count;
#else
  using Length = int;
#endif
  struct Envelope {
    Length integers = 0, addresses = 0, counts = 0, types = 0;
    int combiner = MPI_COMBINER_NAMED;
  };

  static Envelope EnvelopeOf(MPI_Datatype handle) {
    Envelope e;
#if MPI_VERSION >= 4
    PMPI_Type_get_envelope_c(handle, &e.integers, &e.addresses, &e.counts, &e.types, &e.combiner);
#else
    PMPI_Type_get_envelope(handle, &e.integers, &e.addresses, &e.types, &e.combiner);
#endif
    return e;
  }
  static bool IsPermanent(int combiner) {
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_INTEGER ||
           combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX;
  }
};

Contents::Contents(MPI_Datatype handle) {
  const Envelope e = EnvelopeOf(handle);
  combiner = e.combiner;
  if (combiner == MPI_COMBINER_NAMED) return;
  std::vector<int> integers(static_cast<size_t>(e.integers));
  std::vector<MPI_Aint> addresses(static_cast<size_t>(e.addresses));
  std::vector<MPI_Count> counts(static_cast<size_t>(e.counts));
  types.resize(static_cast<size_t>(e.types));
#if MPI_VERSION >= 4
  PMPI_Type_get_contents_c(handle, e.integers, e.addresses, e.counts, e.types, integers.data(),
                           addresses.data(), counts.data(), types.data());
#else
  PMPI_Type_get_contents(handle, e.integers, e.addresses, e.types, integers.data(),
                         addresses.data(), types.data());
#endif
  numbers.assign(integers.begin(), integers.end());
  // In the large-count forms of these two, some integers come before the counts.
  const int before = combiner == MPI_COMBINER_SUBARRAY ? 1
                     : combiner == MPI_COMBINER_DARRAY ? 3
                                                       : 0;
  numbers.insert(numbers.begin() + before, counts.begin(), counts.end());
  numbers.insert(numbers.end(), addresses.begin(), addresses.end());
}

using Numbers = std::span<const int64_t>;

// The `index`th of the arrays that follow the length at the front of `numbers`.
Numbers ArrayAt(Numbers numbers, size_t index) {
  const auto length = static_cast<size_t>(numbers[0]);
  return numbers.subspan(1 + index * length, length);
}

// One process's share of one dimension of a distributed array.
absl::StatusOr<Layout> Distribute(int64_t size, int64_t distribution, int64_t block,
                                  int64_t processes, int64_t process, const Layout& inner) {
  if (distribution == MPI_DISTRIBUTE_NONE) return Layout::Contiguous(size, inner);
  if (block == MPI_DISTRIBUTE_DFLT_DARG) {
    block = distribution == MPI_DISTRIBUTE_CYCLIC ? 1 : (size + processes - 1) / processes;
  }
  std::vector<int64_t> lengths;
  std::vector<int64_t> starts;
  for (int64_t start = process * block; start < size; start += processes * block) {
    lengths.push_back(std::min(block, size - start));
    starts.push_back(start);
  }
  OSC_ASSIGN_OR_RETURN(const Layout share, Layout::Indexed(lengths, starts, inner));
  return Layout::Resized(share, 0, size * inner.extent());
}

absl::StatusOr<Layout> DistributedArray(Numbers numbers, Layout layout) {
  const Numbers arrays = numbers.subspan(2);
  const Numbers grid = ArrayAt(arrays, 3);
  // The grid of processes is row-major, whatever the array's order.
  std::vector<int64_t> place(grid.size());
  int64_t rank = numbers[1];
  for (size_t i = grid.size(); i-- > 0; rank /= grid[i]) place[i] = rank % grid[i];
  for (size_t step = 0; step < grid.size(); ++step) {
    const size_t i = numbers.back() == MPI_ORDER_C ? grid.size() - 1 - step : step;
    OSC_ASSIGN_OR_RETURN(layout, Distribute(ArrayAt(arrays, 0)[i], ArrayAt(arrays, 1)[i],
                                            ArrayAt(arrays, 2)[i], grid[i], place[i], layout));
  }
  return layout;
}

absl::StatusOr<Layout> Construct(int combiner, Numbers n, std::span<const Layout> parts) {
  switch (combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
      return parts[0];
    case MPI_COMBINER_CONTIGUOUS:
      return Layout::Contiguous(n[0], parts[0]);
    case MPI_COMBINER_VECTOR:
      return Layout::Strided(n[0], n[1], n[2], parts[0]);
    case MPI_COMBINER_HVECTOR:
      return Layout::StridedBytes(n[0], n[1], n[2], parts[0]);
    case MPI_COMBINER_INDEXED:
      return Layout::Indexed(ArrayAt(n, 0), ArrayAt(n, 1), parts[0]);
    case MPI_COMBINER_HINDEXED:
      return Layout::IndexedBytes(ArrayAt(n, 0), ArrayAt(n, 1), parts[0]);
    case MPI_COMBINER_INDEXED_BLOCK:
      return Layout::IndexedBlock(n[1], n.subspan(2), parts[0]);
    case MPI_COMBINER_HINDEXED_BLOCK:
      return Layout::IndexedBytes(std::vector<int64_t>(n.size() - 2, n[1]), n.subspan(2), parts[0]);
    case MPI_COMBINER_SUBARRAY:
      return Layout::Subarray(
          ArrayAt(n, 0), ArrayAt(n, 1), ArrayAt(n, 2), parts[0],
          n.back() == MPI_ORDER_C ? Layout::Order::kRowMajor : Layout::Order::kColumnMajor);
    case MPI_COMBINER_DARRAY:
      return DistributedArray(n, parts[0]);
    case MPI_COMBINER_STRUCT: {
      std::vector<Layout::Field> fields;
      for (size_t i = 0; i < parts.size(); ++i) {
        const int64_t count = ArrayAt(n, 0)[i];
        if (count == 0 || parts[i].size() == 0) continue;
        fields.push_back({ArrayAt(n, 1)[i], count, parts[i]});
      }
      return Layout::Struct(fields);
    }
    default:
      return Error(ErrorClass::kType, "unknown datatype combiner " + std::to_string(combiner));
  }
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

absl::StatusOr<Datatype> Decode(MPI_Datatype handle) {
  if (const Datatype* type = PredefinedSlot(handle).type) return *type;
  const int64_t size = SizeOfType(handle);
  if (size == 0) {
    OSC_ASSIGN_OR_RETURN(const Layout empty, WithBoundsOf(handle, Layout::Bytes(0)));
    return Datatype{empty, empty};
  }
  const Contents contents(handle);
  if (contents.combiner == MPI_COMBINER_NAMED) return Basic(size, {});
  if (contents.combiner == MPI_COMBINER_F90_INTEGER) return Basic(size, kSigned);
  if (contents.combiner == MPI_COMBINER_F90_REAL) return Basic(size, kReal);
  if (contents.combiner == MPI_COMBINER_F90_COMPLEX) return Basic(size, kComplex);

  std::vector<Layout> data_parts;
  std::vector<Layout> element_parts;
  Operators forbidden = 0;
  bool padded = false;
  for (MPI_Datatype type : contents.types) {
    OSC_ASSIGN_OR_RETURN(Datatype part, Decode(type));
    forbidden |= part.forbidden;
    padded = padded || part.data.element() != part.elements.element() ||
             part.data.size() != part.elements.size();
    data_parts.push_back(std::move(part.data));
    element_parts.push_back(std::move(part.elements));
  }
  const auto build = [&](const std::vector<Layout>& parts) {
    return WithBoundsOf(handle, Construct(contents.combiner, contents.numbers, parts));
  };
  OSC_ASSIGN_OR_RETURN(const Layout data, build(data_parts));
  if (!padded) return Datatype{data, data, forbidden};
  OSC_ASSIGN_OR_RETURN(const Layout elements, build(element_parts));
  return Datatype{data, elements, forbidden};
}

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

absl::StatusOr<const Datatype*> FindOrDecode(MPI_Datatype handle) {
  if (handle == MPI_DATATYPE_NULL || BitsOf(handle) == 0) {
    return Error(ErrorClass::kType, "a datatype is null");
  }
  if (const Datatype* type = Cached(handle)) return type;
  // Setting the attribute twice would delete a value that another thread is using.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const Datatype* type = Cached(handle)) return type;
  OSC_ASSIGN_OR_RETURN(Datatype decoded, Decode(handle));
  auto* const type = new Datatype(std::move(decoded));
  PMPI_Type_set_attr(handle, cache_keyval, type);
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
  // The host's look-up of an attribute costs more than a small transfer.
  struct Recent {
    MPI_Datatype handle;
    const Datatype* type;
    uint64_t freed_before;
  };
  constexpr int kRecentBits = 4;
  thread_local constinit std::array<Recent, size_t{1} << kRecentBits> recents = {};
  Recent& recent = recents[HashOf(handle, kRecentBits)];
  const uint64_t freed = types_freed.load(std::memory_order_relaxed);
  if (recent.type == nullptr || recent.handle != handle || recent.freed_before != freed) {
    OSC_ASSIGN_OR_RETURN(const Datatype* type, FindOrDecode(handle));
    recent = {handle, type, freed};
  }
  return recent.type;
}

}  // namespace osc::mpi
