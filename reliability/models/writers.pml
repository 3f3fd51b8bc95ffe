/* A writer gets in among readers that keep taking and releasing the lock.
 *
 * The code gives readers a patience that doubles with each one that passes a waiting writer. The
 * model assumes what that is for: after PASSES doublings it outlasts the readers' holds. Processes
 * are scheduled fairly.
 *
 * check: liveness
 * fault: liveness READERS_NEVER_YIELD
 */
#define PASSES 2
byte passes;
#ifdef READERS_NEVER_YIELD
#define IMPATIENT true
#else
#define IMPATIENT (passes < PASSES)
#endif
#include "lock_words.pml"

bool written;

active [2] proctype Reader() {
  Attempt attempt;
  do
  :: advance_reader(attempt);
    if
    :: attempt.stage == HELD ->
      d_step { if :: waiting != 0 && passes < PASSES -> passes++ :: else fi };
      release(attempt)
    :: else
    fi
  od
}

active proctype Writer() {
  Attempt attempt;
  attempt.exclusive = true;
  do
  :: attempt.stage == HELD -> break
  :: else -> advance_writer(attempt)
  od;
  assert(writer);
  written = true;
  release(attempt)
}

ltl writer_gets_in { <> written }
