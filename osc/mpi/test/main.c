#define _GNU_SOURCE
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "osc/mpi/test/cases.h"

int rank;
int peer;

void Check(int holds, const char* condition, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: rank %d: failed: %s\n", file, line, rank, condition);
  _Exit(EXIT_FAILURE);
}

int ClassOf(int code) {
  int error_class = -1;
  MPI_Error_class(code, &error_class);
  return error_class;
}

MPI_Win MakeWindow(int ints, int** memory) {
  MPI_Win win;
  const size_t size = (size_t)ints * sizeof(int);
  MPI_Win_allocate((MPI_Aint)size, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, memory, &win);
  memset(*memory, 0, size);
  MPI_Barrier(MPI_COMM_WORLD);
  return win;
}

// Counts the entries of a directory: all, or the links whose text begins with `prefix`.
static int CountEntries(const char* path, const char* prefix) {
  int count = 0;
  DIR* directory = opendir(path);
  CHECK(directory != nullptr);
  for (const struct dirent* entry; (entry = readdir(directory)) != nullptr;) {
    char link[64] = "";
    if (readlinkat(dirfd(directory), entry->d_name, link, sizeof link - 1) < 0) link[0] = '\0';
    count += strncmp(link, prefix, strlen(prefix)) == 0;
  }
  closedir(directory);
  return count;
}

// For comparison with a run without the drop-in.
static void PrintFootprint() {
  void* memory = nullptr;
  MPI_Alloc_mem(1 << 20, MPI_INFO_NULL, &memory);
  printf("threads=%d sockets=%d\n", CountEntries("/proc/self/task", ""),
         CountEntries("/proc/self/fd", "socket:"));
  MPI_Free_mem(memory);
}

static void PrintRoutes() {
  int* memory = nullptr;
  MPI_Win win = MakeWindow(1, &memory);
  MPI_Info info;
  char routes[64] = "";
  int found = 0;
  MPI_Win_get_info(win, &info);
  MPI_Info_get(info, "osc_transport", sizeof routes - 1, routes, &found);
  printf("routes=%s\n", routes);
  MPI_Info_free(&info);
  MPI_Win_free(&win);
}

static void PutOutOfRange() {
  int* memory = nullptr;
  MPI_Win win = MakeWindow(1, &memory);
  MPI_Win_lock_all(0, win);
  MPI_Put(&rank, 1, MPI_INT, rank, 1, 1, MPI_INT, win);
  puts("survived");
}

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  peer = 1 - rank;
  const char* mode = argc > 1 ? argv[1] : "";
  if (strcmp(mode, "footprint") == 0) {
    PrintFootprint();
  } else if (strcmp(mode, "routes") == 0) {
    PrintRoutes();
  } else if (strcmp(mode, "fatal") == 0) {
    PutOutOfRange();
  } else {
    TestHandles();
    TestDatatypes();
    TestRequests();
  }
  MPI_Finalize();
  return EXIT_SUCCESS;
}
