// Preloaded, it breaks an MPI in each of the ways that osc_bench must notice.
#include <stdlib.h>
#include <unistd.h>

int MPI_Put(void) { return 0; }
int MPI_Get(void) { return 0; }
int MPI_Accumulate(void) { return 0; }
int MPI_Rput(void) { abort(); }
int MPI_Rget(void) {
  for (;;) pause();
}
