// Requests that mix with the host's, and progress in both directions.
#include <stdlib.h>

#include "osc/mpi/test/cases.h"

enum { kRequests = 4 };
typedef enum {
  kWait,
  kTest,
  kWaitall,
  kTestall,
  kWaitany,
  kTestany,
  kWaitsome,
  kTestsome,
  kWays
} Way;

// Completes all the requests. Returns the class of the error that the first one met.
static int Complete(Way way, MPI_Request* requests) {
  int error = MPI_SUCCESS;
  for (int left = kRequests; left > 0;) {
    MPI_Status statuses[kRequests];
    int indices[kRequests] = {0, 1, 2, 3}, done = 1, code = MPI_SUCCESS;
    if (way == kWait || way == kTest) indices[0] = left - 1;
    if (way == kWait) code = MPI_Wait(&requests[left - 1], statuses);
    if (way == kTest) code = MPI_Test(&requests[left - 1], &done, statuses);
    if (way == kWaitall) code = MPI_Waitall(kRequests, requests, statuses);
    if (way == kTestall) code = MPI_Testall(kRequests, requests, &done, statuses);
    if (way == kWaitany) code = MPI_Waitany(kRequests, requests, indices, statuses);
    if (way == kTestany) code = MPI_Testany(kRequests, requests, indices, &done, statuses);
    if (way == kWaitsome) code = MPI_Waitsome(kRequests, requests, &done, indices, statuses);
    if (way == kTestsome) code = MPI_Testsome(kRequests, requests, &done, indices, statuses);
    if (done && (way == kWaitall || way == kTestall)) done = kRequests;
    CHECK(done >= 0);
    for (int i = 0; i < done; ++i) {
      const int own = ClassOf(code) == MPI_ERR_IN_STATUS ? statuses[i].MPI_ERROR : code;
      CHECK(indices[i] >= 0 && requests[indices[i]] == MPI_REQUEST_NULL);
      CHECK(indices[i] == 0 || own == MPI_SUCCESS);
      if (indices[i] == 0) error = ClassOf(own);
    }
    left -= done;
  }
  return error;
}

// Only the target knows a dynamic window's range, so a get outside it fails on completion.
static void TestMixed(Way way, MPI_Win win, MPI_Aint address, int expected_error) {
  int fetched[2] = {0, 0}, received = -1;
  MPI_Request requests[kRequests];
  const MPI_Aint first = expected_error == MPI_SUCCESS ? address : address + 64;
  CHECK(MPI_Rget(&fetched[0], 1, MPI_INT, peer, first, 1, MPI_INT, win, &requests[0]) == 0);
  MPI_Irecv(&received, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[1]);
  MPI_Rget(&fetched[1], 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win, &requests[2]);
  MPI_Isend(&rank, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[3]);
  CHECK(requests[0] != MPI_REQUEST_NULL && requests[2] != MPI_REQUEST_NULL);
  CHECK(Complete(way, requests) == expected_error);
  CHECK(received == peer && fetched[0] == (expected_error == MPI_SUCCESS ? 100 + peer : 0));
}

static void TestPeekAndFree(MPI_Win win, MPI_Aint address) {
  int fetched[2] = {0, 0};
  MPI_Request request;
  MPI_Rget(&fetched[0], 1, MPI_INT, peer, address, 1, MPI_INT, win, &request);
  for (int done = 0; !done;) MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
  CHECK(fetched[0] == 100 + peer);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Rget(&fetched[1], 1, MPI_INT, peer, address, 1, MPI_INT, win, &request);
  MPI_Request_free(&request);
  CHECK(MPI_Win_flush(peer, win) == MPI_SUCCESS && fetched[1] == 100 + peer);
}

// Rank 0 waits in a fence with a receive posted, which rank 1's send needs it to serve.
static void TestHostMovesInFence(MPI_Win win) {
  enum { kBytes = 1 << 20 };
  char* buffer = calloc(kBytes, 1);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Irecv(buffer, kBytes, MPI_CHAR, 1, 1, MPI_COMM_WORLD, &request);
  MPI_Win_fence(0, win);
  if (rank == 1) {
    buffer[kBytes - 1] = 7;
    MPI_Ssend(buffer, kBytes, MPI_CHAR, 0, 1, MPI_COMM_WORLD);
  }
  MPI_Win_fence(0, win);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(buffer[kBytes - 1] == 7);
  free(buffer);
}

void TestRequests() {
  int cell = 100 + rank;
  MPI_Aint mine = 0, theirs = 0;
  MPI_Win win;
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
  MPI_Win_attach(win, &cell, sizeof cell);
  MPI_Get_address(&cell, &mine);
  MPI_Sendrecv(&mine, 1, MPI_AINT, peer, 0, &theirs, 1, MPI_AINT, peer, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  MPI_Win_lock_all(0, win);
  for (Way way = kWait; way < kWays; ++way) {
    TestMixed(way, win, theirs, MPI_SUCCESS);
    TestMixed(way, win, theirs, MPI_ERR_RMA_RANGE);
  }
  TestPeekAndFree(win, theirs);
  CHECK(MPI_Win_unlock_all(win) == MPI_SUCCESS);
  MPI_Barrier(MPI_COMM_WORLD);
  TestHostMovesInFence(win);
  CHECK(MPI_Win_free(&win) == MPI_SUCCESS);
}
