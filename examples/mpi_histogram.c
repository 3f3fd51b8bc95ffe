/* An ordinary MPI program, which knows nothing of osc. The drop-in takes over its one-sided calls.
 *
 *   mpicc examples/mpi_histogram.c -o histogram
 *   mpirun -n 4 env LD_PRELOAD=/path/to/libosc_mpi.so OSC_STATS=1 ./histogram
 *
 * The bins of a histogram are spread over the ranks, and each rank adds its samples to them with
 * MPI_Accumulate. Then each counts its own bins again, alone. */

#include <mpi.h>
#include <stdio.h>

enum { kBinsOnRank = 16, kSamplesOnRank = 10000 };

static int BinOf(int rank, int sample, int ranks) {
  const unsigned mixed = (unsigned)(rank * kSamplesOnRank + sample) * 2654435761U;
  return (int)(mixed >> 8) % (ranks * kBinsOnRank);
}

static int CountWrongBins(const int* bins, int rank, int ranks) {
  int expected[kBinsOnRank] = {0};
  for (int origin = 0; origin < ranks; ++origin) {
    for (int sample = 0; sample < kSamplesOnRank; ++sample) {
      const int bin = BinOf(origin, sample, ranks);
      if (bin / kBinsOnRank == rank) ++expected[bin % kBinsOnRank];
    }
  }
  int wrong = 0;
  for (int bin = 0; bin < kBinsOnRank; ++bin) wrong += bins[bin] != expected[bin];
  return wrong;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  int* bins = NULL;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate(kBinsOnRank * sizeof *bins, sizeof *bins, MPI_INFO_NULL, MPI_COMM_WORLD, &bins,
                   &window);
  for (int bin = 0; bin < kBinsOnRank; ++bin) bins[bin] = 0;

  const int one = 1;
  MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
  for (int sample = 0; sample < kSamplesOnRank; ++sample) {
    const int bin = BinOf(rank, sample, ranks);
    MPI_Accumulate(&one, 1, MPI_INT, bin / kBinsOnRank, bin % kBinsOnRank, 1, MPI_INT, MPI_SUM,
                   window);
  }
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);

  int wrong = CountWrongBins(bins, rank, ranks);
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("%d of %d bins are wrong.\n", wrong, ranks * kBinsOnRank);
  MPI_Win_free(&window);
  MPI_Finalize();
  return wrong != 0;
}
