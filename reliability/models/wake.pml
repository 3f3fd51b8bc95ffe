/* Sleeping and waking on shm: Engine::DozeOnAlarm and Doze, and Arm, Disarm and Wake in shm.cc.
 *
 * The owner waits for a message from sender 0, and for a shared word that sender 1 changes. Its
 * sleeps have no time limit, like the progress thread's. With DEATH, sender 0 may stop anywhere,
 * and the owner waits only for the word.
 *
 * Checked: the owner never sleeps through what a living sender did. With WEAK_ORDER the sender's
 * message stays in a store buffer until the fence in Wake, as x86 and Arm both allow.
 *
 * check: assertions WEAK_ORDER
 * check: assertions WEAK_ORDER DEATH
 * fault: assertions WEAK_ORDER NO_FENCE
 * fault: assertions NO_LOOK_AFTER_ARMING
 * fault: assertions NO_LOOK_AFTER_COUNTING
 * fault: assertions DEATH CLEARS_BEFORE_KNOCKING
 * fault: assertions UNNUMBERED_SLEEPS
 */
byte asleep;
bool pipe;
bool rings[2], buffered[2];
byte word, sleepers;
bool dead, received, finished;

#define READY (rings[0] || rings[1])
#ifdef DEATH
#define DONE (word != 0)
#else
#define DONE (word != 0 && received)
#endif

inline send(me) {
#ifdef WEAK_ORDER
  buffered[me] = true;
#ifndef NO_FENCE
  !buffered[me];
#endif
#else
  rings[me] = true;
#endif
  seen = asleep;
  if
  :: seen != 0 ->
#ifdef CLEARS_BEFORE_KNOCKING
    asleep = 0;
    pipe = true
#else
    pipe = true;
    d_step { if :: asleep == seen -> asleep = 0 :: else fi }
#endif
  :: else
  fi
}

active proctype Messenger() provided (!dead) {
  byte seen;
  send(0)
}

active proctype Changer() {
  byte seen;
  word = 1;
  if :: sleepers != 0 -> send(1) :: else fi
}

active [2] proctype StoreBuffer() {
  byte me = _pid - 2;
  atomic { buffered[me] -> rings[me] = true; buffered[me] = false }
}

active proctype Owner() {
  byte sleeps;
  do
  :: if :: atomic { rings[0] -> rings[0] = false; received = true } :: else fi;
    if :: rings[1] -> rings[1] = false :: else fi;
    if :: DONE -> break :: else fi;
    sleepers++;
    if
#ifndef NO_LOOK_AFTER_COUNTING
    :: DONE
#endif
    :: else ->
#ifdef UNNUMBERED_SLEEPS
      asleep = 1;
#else
      d_step { sleeps++; asleep = sleeps };
#endif
      if
#ifndef NO_LOOK_AFTER_ARMING
      :: READY
#endif
      :: else -> pipe
      fi;
      asleep = 0;
      pipe = false
    fi;
    sleepers--
  od;
  finished = true
}

active proctype Judge() {
#ifdef DEATH
  dead = true;
#endif
  timeout;
  assert(finished)
}
