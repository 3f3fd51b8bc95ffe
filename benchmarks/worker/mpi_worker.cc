// The plain-MPI twin of osc_worker. The same binary runs with and without the drop-in.
#include <dlfcn.h>
#include <mpi.h>

#include <cstdlib>
#include <cstring>

#include "benchmarks/worker/lifecycle.h"
#include "benchmarks/worker/mpi_window.h"
#include "benchmarks/worker/programs.h"

int main(int argc, char** argv) {
  namespace bench = osc::bench;
  const bench::Arguments arguments = bench::ParseArguments(argc, argv);
  // The loader only warns about a library that it cannot preload.
  const char* const preload = std::getenv("LD_PRELOAD");
  if (preload != nullptr && std::strstr(preload, "/libosc_mpi.so") != nullptr &&
      dlopen("libosc_mpi.so", RTLD_LAZY | RTLD_NOLOAD) == nullptr) {
    bench::Die("the drop-in was not loaded");
  }
  // An MPI that need not be thread-safe is faster, so only the workloads with threads ask for it.
  const int wanted = arguments.interface == "mpi_threads" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, wanted, &provided);
  if (provided < wanted) bench::Die("this MPI has no MPI_THREAD_MULTIPLE");
  {
    bench::MpiWorld world;
    bench::Serve(arguments, world.rank(), [&](const bench::Spec& spec) {
      auto measurement = bench::MakeMeasurement<bench::MpiWindow>(world, spec);
      return measurement ? std::move(measurement) : bench::MakeProgram(world, spec);
    });
  }
  MPI_Finalize();
}
