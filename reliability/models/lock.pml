/* One rank's lock: sync/lock_attempt.*, and Locks::Handle, Serve and LockHost in sync/locks.cc.
 *
 * Neighbours run the protocol themselves. A remote origin sends lock, operation and unlock at once,
 * and the owner's handler runs the protocol for it, holding back what follows. Each statement that
 * is not in an atomic block is one atomic access in the code.
 *
 * Checked: exclusion, no lost update, no deadlock, that a queued remote request gets woken, and
 * that a waiter behind a dead rank finds a claim to tell it so. The NIC domain runs the same
 * protocol with neighbours only.
 *
 * check: assertions
 * check: assertions DEATH
 * fault: assertions WRITER_IGNORES_LOCK_ALL
 * fault: assertions HANDLER_RUNS_AHEAD
 * fault: assertions NO_WAKE
 * fault: assertions DEATH CLAIM_CLEARED_FIRST
 */
#include "lock_words.pml"

#define NEIGHBORS 2
#define REMOTE NEIGHBORS

mtype = { lock_shared, lock_exclusive, operate, unlock };
chan stream = [3] of { mtype };

byte sleepers;
bool woken;
bool claims[NEIGHBORS + 1];
bool dead;
bool failed;
bool done[NEIGHBORS + 1];

/* For the assertions alone. */
byte reading, writing, value, increments;

inline enter(writes) {
  atomic {
    assert(writing == 0 && (!writes || reading == 0));
    if :: writes -> writing++ :: else -> reading++ fi
  }
}
inline leave(writes) { atomic { if :: writes -> writing-- :: else -> reading-- fi } }
#ifdef NO_WAKE
inline wake() { skip }
#else
inline wake() { if :: sleepers != 0 -> woken = true :: else fi }
#endif

/* Locks::CheckClaimants. Only neighbour 0, which is process 1, dies. */
#define DOOMED (failed || (dead && claims[0]))

proctype Neighbor(byte me) provided (!dead || _pid != 1) {
  Attempt attempt;
  bool all;
  byte seen;
  if :: attempt.exclusive = true :: skip :: all = true fi;
  claims[me] = true;
  if
  :: all ->
    /* LockHost. It may give up its blockade at any time. */
    do
    :: host_readers++;
      if
      :: !writer -> break
      :: DOOMED -> goto give_up
      :: writer -> host_readers--; wake();
        if :: !writer :: DOOMED -> goto give_up fi
      fi
    od
  :: else ->
    /* A writer may try any number of times before it queues. */
    do :: attempt.exclusive && attempt.stage == NEW -> try_writer(attempt) :: break od;
    /* Waiters nap, so they need no wake-up. Blocking stands for looking again in vain. */
    do
    :: advance(attempt);
      if
      :: attempt.stage == HELD -> break
      :: else -> if :: MAY_ADVANCE(attempt) :: DOOMED -> goto give_up fi
      fi
    od
  fi;
  enter(attempt.exclusive);
  seen = value;
  if :: attempt.exclusive -> atomic { value = seen + 1; increments++; assert(value == increments) } :: else fi;
  atomic { seen = 0; leave(attempt.exclusive) }
#ifdef CLAIM_CLEARED_FIRST
  claims[me] = false;
#endif
  if :: all -> host_readers-- :: else -> release(attempt) fi;
  wake();
  claims[me] = false;
  goto finished;
give_up:
  failed = true;
finished:
  done[me] = true
}

proctype Handler() {
  Attempt attempt;
  bool queued;
  do
  :: stream?[lock_shared] || stream?[lock_exclusive] ->
    attempt.exclusive = stream?[lock_exclusive];
    claims[REMOTE] = true;
    do
    :: advance(attempt);
      if
      :: attempt.stage == HELD -> break
#ifdef HANDLER_RUNS_AHEAD
      :: attempt.stage != HELD -> break
#endif
      :: attempt.stage != HELD && !queued -> queued = true; sleepers++
      :: attempt.stage != HELD && queued ->
        /* The code also naps here. Without naps, the model shows that wake-ups suffice, but for a
         * reader's patience and a writer that backed off, which announce nothing. */
        if
        :: woken -> woken = false
        :: MAY_ADVANCE(attempt) && (attempt.stage == NEW || backed_off || dead)
        :: DOOMED -> failed = true; goto finished
        fi
      fi
    od;
    if :: queued -> sleepers-- :: else fi;
    stream?_
  :: stream?operate ->
    enter(attempt.exclusive);
    if :: attempt.exclusive -> atomic { value++; increments++ } :: else fi;
    leave(attempt.exclusive)
  :: stream?unlock -> release(attempt); claims[REMOTE] = false; break
  od;
finished:
  done[REMOTE] = true
}

init {
  atomic {
    if :: stream!lock_shared :: stream!lock_exclusive fi;
    stream!operate;
    stream!unlock;
    run Neighbor(0);
    run Neighbor(1);
    run Handler()
  }
#ifdef DEATH
  dead = true;
#endif
  /* Once nothing can move, all the living must have finished. */
  timeout;
  assert((done[0] || dead) && done[1] && done[REMOTE])
}
