// For libosc_mpi_check.so, on two ranks. Rank 0 puts and flushes, and rank 1 gets the same cell.
// With the argument "right" some message or collective lies between them. Otherwise there is one
// before the put and one after the get, which must not hide the race.
#include <mpi.h>
#include <string.h>

static int rank;
static int word;
static int words[2];
// Its ranks are the world's, backwards.
static MPI_Comm backwards;

#define WORD &word, 1, MPI_INT

static void Blocking() {
  rank == 0 ? MPI_Send(WORD, 1, 3, MPI_COMM_WORLD)
            : MPI_Recv(WORD, 0, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void Wildcards() {
  rank == 0 ? MPI_Ssend(WORD, 0, 4, backwards)
            : MPI_Recv(WORD, MPI_ANY_SOURCE, MPI_ANY_TAG, backwards, MPI_STATUS_IGNORE);
}

static MPI_Request Begin() {
  MPI_Request request;
  rank == 0 ? MPI_Isend(WORD, 1, 5, MPI_COMM_WORLD, &request)
            : MPI_Irecv(WORD, MPI_ANY_SOURCE, 5, MPI_COMM_WORLD, &request);
  return request;
}

static void WaitAll() {
  MPI_Request requests[] = {MPI_REQUEST_NULL, Begin()};
  MPI_Status statuses[2];
  MPI_Waitall(2, requests, statuses);
}

static void TestAny() {
  MPI_Request requests[] = {MPI_REQUEST_NULL, Begin()};
  for (int done = 0, index; !done;) MPI_Testany(2, requests, &index, &done, MPI_STATUS_IGNORE);
}

static void WaitSome() {
  MPI_Request requests[] = {MPI_REQUEST_NULL, Begin()};
  MPI_Status* volatile ignore = MPI_STATUSES_IGNORE;
  int done;
  MPI_Waitsome(2, requests, &done, words, ignore);
}

static void Persistent() {
  MPI_Request request;
  rank == 0 ? MPI_Send_init(WORD, 1, 6, MPI_COMM_WORLD, &request)
            : MPI_Recv_init(WORD, 0, 6, MPI_COMM_WORLD, &request);
  MPI_Start(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Request_free(&request);
}

static void MatchedProbe() {
  MPI_Message message;
  if (rank == 0) {
    MPI_Send(WORD, 1, 7, MPI_COMM_WORLD);
  } else {
    MPI_Mprobe(0, 7, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(WORD, &message, MPI_STATUS_IGNORE);
  }
}

static void SendReceive() {
  MPI_Sendrecv_replace(WORD, 1 - rank, 8, 1 - rank, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void Barrier() { MPI_Barrier(backwards); }
static void Broadcast() { MPI_Bcast(WORD, 0, MPI_COMM_WORLD); }
static void Gather() { MPI_Gather(WORD, words, 1, MPI_INT, 1, MPI_COMM_WORLD); }
static void Scan() { MPI_Scan(&word, words, 1, MPI_INT, MPI_BOR, MPI_COMM_WORLD); }

static void Nonblocking() {
  MPI_Request request;
  MPI_Iallreduce(MPI_IN_PLACE, WORD, MPI_BOR, MPI_COMM_WORLD, &request);
  for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static MPI_Win Open(const char* name) {
  int* memory;
  MPI_Win win;
  MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
  MPI_Win_set_name(win, name);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
  return win;
}

static void Access(int who, MPI_Win win) {
  if (rank != who) return;
  who == 0 ? MPI_Put(WORD, 1, 0, 1, MPI_INT, win) : MPI_Get(WORD, 1, 0, 1, MPI_INT, win);
  MPI_Win_flush(1, win);
}

static void Close(MPI_Win win) {
  MPI_Win_unlock_all(win);
  MPI_Win_free(&win);
}

static void Run(const char* name, void (*order)(void), int right) {
  MPI_Win win = Open(name);
  order();
  Access(0, win);
  if (right) order();
  Access(1, win);
  order();
  Close(win);
}

// Rank 0 sends one message before its put and one after. Rank 1 takes the later one first if right.
static void Overtaking(const char* name, MPI_Comm other, int other_tag, int right) {
  MPI_Win win = Open(name);
  const int peer = other == backwards ? rank : 1 - rank;
  MPI_Request requests[2];
  rank == 0 ? MPI_Isend(&words[0], 1, MPI_INT, 1, 9, MPI_COMM_WORLD, &requests[0])
            : MPI_Irecv(&words[0], 1, MPI_INT, 0, 9, MPI_COMM_WORLD, &requests[0]);
  Access(0, win);
  rank == 0 ? MPI_Isend(&words[1], 1, MPI_INT, peer, other_tag, other, &requests[1])
            : MPI_Irecv(&words[1], 1, MPI_INT, peer, other_tag, other, &requests[1]);
  MPI_Wait(&requests[right], MPI_STATUS_IGNORE);
  Access(1, win);
  MPI_Wait(&requests[!right], MPI_STATUS_IGNORE);
  Close(win);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &backwards);
  const int right = strcmp(argv[1], "right") == 0;
#define RUN(order) Run(#order, order, right)
  RUN(Blocking);
  RUN(Wildcards);
  RUN(WaitAll);
  RUN(TestAny);
  RUN(WaitSome);
  RUN(Persistent);
  RUN(MatchedProbe);
  RUN(SendReceive);
  RUN(Barrier);
  RUN(Broadcast);
  RUN(Gather);
  RUN(Scan);
  RUN(Nonblocking);
  Overtaking("SameTag", MPI_COMM_WORLD, 9, right);
  Overtaking("OtherTag", MPI_COMM_WORLD, 10, right);
  if (right) Overtaking("OtherCommunicator", backwards, 9, right);

  // A broadcast orders only its root before the others. This window is never freed.
  MPI_Win win = Open("Root");
  Access(0, win);
  MPI_Bcast(WORD, right ? 0 : 1, MPI_COMM_WORLD);
  Access(1, win);
  MPI_Finalize();
}
