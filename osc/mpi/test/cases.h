// Plain MPI programs for what the conformance matrix does not reach. They run on two ranks.
#pragma once

#include <mpi.h>

#define CHECK(condition) Check(condition, #condition, __FILE__, __LINE__)
void Check(int holds, const char* condition, const char* file, int line);

extern int rank;
extern int peer;

int ClassOf(int code);
// On MPI_COMM_WORLD, zeroed, with a displacement unit of one int.
MPI_Win MakeWindow(int ints, int** memory);

void TestDatatypes();
void TestHandles();
void TestRequests();
