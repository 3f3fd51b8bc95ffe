// These sources spend most of their compile time on the same headers, so they are one unit.
#include "osc/mpi/check/collectives.cc"
#include "osc/mpi/check/completions.cc"
#include "osc/mpi/check/ledger.cc"
#include "osc/mpi/check/messages.cc"
#include "osc/mpi/check/present.cc"
