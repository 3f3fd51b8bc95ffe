// Every constructor, with the host's MPI_Pack and MPI_Unpack as the oracle.
#include <stddef.h>
#include <string.h>

#include "osc/mpi/test/cases.h"

// Transfers start in the middle, since some types reach backwards.
enum { kInts = 2048, kMiddle = 512, kRepeats = 2 };
static MPI_Win win;
static int* memory;

static void Clear() {
  memset(memory, 0, kInts * sizeof(int));
  MPI_Win_fence(0, win);
}

// Takes a type made of ints, and frees it, so that the next one may get the same handle.
static void CheckInts(MPI_Datatype type) {
  int sent[kInts], fetched[kInts] = {0}, expected[kInts] = {0}, size = 0, position = 0;
  MPI_Type_commit(&type);
  MPI_Type_size(type, &size);
  const int count = kRepeats * size / (int)sizeof(int);
  for (int i = 0; i < kInts; ++i) sent[i] = i + 1;
  // MPICH 4.0 divides by the size.
  if (size != 0) {
    MPI_Unpack(sent, sizeof sent, &position, expected + kMiddle, kRepeats, type, MPI_COMM_SELF);
  }

  Clear();
  MPI_Put(sent, count, MPI_INT, peer, kMiddle, kRepeats, type, win);
  MPI_Win_fence(0, win);
  CHECK(memcmp(memory, expected, sizeof expected) == 0);
  MPI_Win_fence(0, win);
  MPI_Get_accumulate(sent, count, MPI_INT, fetched + kMiddle, kRepeats, type, peer, kMiddle,
                     kRepeats, type, MPI_SUM, win);
  MPI_Type_free(&type);
  MPI_Win_fence(0, win);
  CHECK(memcmp(fetched, expected, sizeof expected) == 0);
  for (int i = 0; i < kInts; ++i) CHECK(memory[i] == 2 * expected[i]);
}

#define CHECK_CONSTRUCTOR(constructor, ...) \
  do {                                      \
    MPI_Datatype made;                      \
    constructor(__VA_ARGS__, &made);        \
    CheckInts(made);                        \
  } while (0)

static void TestConstructors(MPI_Datatype inner) {
  MPI_Aint lower = 0, e = 0;
  MPI_Type_get_extent(inner, &lower, &e);
  const int lengths[] = {2, 0, 3}, places[] = {7, 1, -4};
  const MPI_Aint offsets[] = {7 * e, e, -4 * e};
  const MPI_Datatype fields[] = {MPI_INT, MPI_DOUBLE, inner};
  const int sizes[] = {5, 7}, subsizes[] = {2, 3}, starts[] = {3, 1}, grid[] = {2, 3};
  const int spreads[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
  const int blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, 2};
  CHECK_CONSTRUCTOR(MPI_Type_dup, inner);
  CHECK_CONSTRUCTOR(MPI_Type_contiguous, 5, inner);
  CHECK_CONSTRUCTOR(MPI_Type_contiguous, 0, inner);
  CHECK_CONSTRUCTOR(MPI_Type_vector, 3, 2, 4, inner);
  CHECK_CONSTRUCTOR(MPI_Type_vector, 3, 2, -5, inner);
  CHECK_CONSTRUCTOR(MPI_Type_create_hvector, 4, 1, 3 * e, inner);
  CHECK_CONSTRUCTOR(MPI_Type_indexed, 3, lengths, places, inner);
  CHECK_CONSTRUCTOR(MPI_Type_create_hindexed, 3, lengths, offsets, inner);
  CHECK_CONSTRUCTOR(MPI_Type_create_indexed_block, 3, 2, places, inner);
  CHECK_CONSTRUCTOR(MPI_Type_create_hindexed_block, 3, 2, offsets, inner);
  CHECK_CONSTRUCTOR(MPI_Type_create_struct, 3, lengths, offsets, fields);
  CHECK_CONSTRUCTOR(MPI_Type_create_resized, inner, -8, 5 * e);
  for (int i = 0; i < 2; ++i) {
    const int order = i == 0 ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    CHECK_CONSTRUCTOR(MPI_Type_create_subarray, 2, sizes, subsizes, starts, order, inner);
    for (int process = 0; process < 6; process += 2) {
      CHECK_CONSTRUCTOR(MPI_Type_create_darray, 6, process, 2, sizes, spreads, blocks, grid, order,
                        inner);
    }
  }
#if MPI_VERSION >= 4
  const MPI_Count big_lengths[] = {2, 0, 3}, big_offsets[] = {7 * e, e, -4 * e};
  const MPI_Count big_sizes[] = {5, 7}, big_subsizes[] = {2, 3}, big_starts[] = {3, 1};
  CHECK_CONSTRUCTOR(MPI_Type_vector_c, 3, 2, 4, inner);
  CHECK_CONSTRUCTOR(MPI_Type_create_hindexed_block_c, 3, 2, big_offsets, inner);
  CHECK_CONSTRUCTOR(MPI_Type_create_struct_c, 3, big_lengths, big_offsets, fields);
  CHECK_CONSTRUCTOR(MPI_Type_create_subarray_c, 2, big_sizes, big_subsizes, big_starts, MPI_ORDER_C,
                    inner);
  CHECK_CONSTRUCTOR(MPI_Type_create_darray_c, 6, 4, 2, big_sizes, spreads, blocks, grid,
                    MPI_ORDER_C, inner);
#endif
}

// A put leaves the gaps of a pair alone, and matches a struct of the same fields.
static void TestPadding() {
  struct Pair {
    short value;
    int location;
  } pairs[2];
  memset(pairs, 0x55, sizeof pairs);
  const int lengths[] = {1, 1};
  const MPI_Aint offsets[] = {0, offsetof(struct Pair, location)};
  const MPI_Datatype fields[] = {MPI_SHORT, MPI_INT};
  MPI_Datatype type;
  MPI_Type_create_struct(2, lengths, offsets, fields, &type);
  MPI_Type_commit(&type);
  Clear();
  MPI_Put(pairs, 2, MPI_SHORT_INT, peer, 0, 2, type, win);
  MPI_Put(pairs, 1, MPI_SHORT_INT, peer, 4, 1, MPI_SHORT_INT, win);
  MPI_Win_fence(0, win);
  for (int i = 0; i < 6; i += 2) CHECK(memory[i] == 0x5555 && memory[i + 1] == 0x55555555);
  CHECK(ClassOf(MPI_Accumulate(pairs, 1, type, peer, 0, 1, type, MPI_SUM, win)) == MPI_ERR_TYPE);
  MPI_Type_free(&type);
}

static void TestBottom() {
  static const int far = 11;
  const int near = 22;
  MPI_Aint addresses[2];
  MPI_Get_address(&far, &addresses[0]);
  MPI_Get_address(&near, &addresses[1]);
  MPI_Datatype type;
  MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &type);
  MPI_Type_commit(&type);
  Clear();
  MPI_Put(MPI_BOTTOM, 1, type, peer, 0, 2, MPI_INT, win);
  MPI_Win_fence(0, win);
  CHECK(memory[0] == 11 && memory[1] == 22);
  MPI_Type_free(&type);
}

static void TestFortranTypes() {
  const int one = 1, zero = 0;
  const float half = 0.5F;
  int old = -1;
  MPI_Datatype integer, real;
  MPI_Type_create_f90_integer(9, &integer);
  MPI_Type_create_f90_real(6, MPI_UNDEFINED, &real);
  Clear();
  CHECK(MPI_Accumulate(&one, 1, MPI_LOGICAL, peer, 0, 1, MPI_LOGICAL, MPI_LOR, win) == MPI_SUCCESS);
  CHECK(MPI_Compare_and_swap(&one, &zero, &old, integer, peer, 1, win) == MPI_SUCCESS);
  for (int i = 0; i < 2; ++i) MPI_Accumulate(&half, 1, real, peer, 2, 1, real, MPI_SUM, win);
  CHECK(ClassOf(MPI_Accumulate(&one, 1, MPI_LOGICAL, peer, 0, 1, MPI_LOGICAL, MPI_SUM, win)) ==
        MPI_ERR_OP);
  CHECK(ClassOf(MPI_Put(&one, 1, MPI_DATATYPE_NULL, peer, 0, 1, MPI_INT, win)) == MPI_ERR_TYPE);
  MPI_Win_fence(0, win);
  float sum = 0;
  memcpy(&sum, &memory[2], sizeof sum);
  CHECK(memory[0] == 1 && memory[1] == 1 && old == 0 && sum == 1.0F);
}

#if MPI_VERSION >= 4
static void TestLargeCountCalls() {
  const int sent[2] = {3, 4};
  int fetched[4] = {0};
  Clear();
  MPI_Put_c(sent, 2, MPI_INT, peer, 0, 2, MPI_INT, win);
  MPI_Win_fence(0, win);
  MPI_Accumulate_c(sent, 2, MPI_INT, peer, 0, 2, MPI_INT, MPI_SUM, win);
  MPI_Get_accumulate_c(sent, 2, MPI_INT, fetched, 2, MPI_INT, peer, 0, 2, MPI_INT, MPI_SUM, win);
  MPI_Win_fence(0, win);
  MPI_Get_c(fetched + 2, 2, MPI_INT, peer, 0, 2, MPI_INT, win);
  const MPI_Count huge = ((MPI_Count)1 << 32) + 1;
  CHECK(ClassOf(MPI_Put_c(sent, huge, MPI_INT, peer, 0, huge, MPI_INT, win)) == MPI_ERR_RMA_RANGE);
  MPI_Win_fence(0, win);
  CHECK(fetched[0] == 6 && fetched[1] == 8 && fetched[2] == 9 && fetched[3] == 12);
}
#endif

void TestDatatypes() {
  win = MakeWindow(kInts, &memory);
  MPI_Datatype gapped;
  MPI_Type_vector(2, 1, 2, MPI_INT, &gapped);
  TestConstructors(MPI_INT);
  TestConstructors(gapped);
  MPI_Type_free(&gapped);
  TestBottom();
  MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
  TestPadding();
  TestFortranTypes();
#if MPI_VERSION >= 4
  TestLargeCountCalls();
#endif
  CHECK(MPI_Win_free(&win) == MPI_SUCCESS);
}
