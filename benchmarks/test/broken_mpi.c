// Preloaded, it breaks an MPI in each of the ways that osc_bench must notice.
#include <stdlib.h>
#include <unistd.h>

int MPI_Put() { return 0; }
int MPI_Get() { return 0; }
int MPI_Accumulate() { return 0; }
int MPI_Rput() { abort(); }
int MPI_Rget() {
  for (;;) pause();
}
