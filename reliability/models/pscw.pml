/* Post, start, complete and wait: Signals in sync/signals.cc.
 *
 * Two origins access one target for several epochs. Origin 1 is a neighbour, whose signals are
 * atomic adds unless its stream has work outstanding. The target picks each epoch's group.
 *
 * Checked: no deadlock; no put lands outside its exposure; and Wait returns after all its puts.
 *
 * check: deadlock
 * fault: deadlock COMPLETE_OVERTAKES
 * fault: deadlock ONE_COUNTER
 * fault: deadlock NO_WAIT_FOR_POST
 */
#define EPOCHS 3
#define NEIGHBOR 1
#ifdef ONE_COUNTER
#define SLOT(origin) 0
#else
#define SLOT(origin) origin
#endif

mtype = { put, complete };
chan streams[2] = [4] of { mtype, byte };
byte posts[2], completes[2];
byte cells[2];

/* For the assertions alone: the epoch in which the target is exposed to each origin, or zero. */
byte exposed[2];

active [2] proctype Origin() {
  byte starts;
  for (starts : 1 .. EPOCHS) {
#ifndef NO_WAIT_FOR_POST
    posts[_pid] >= starts;
#endif
    streams[_pid]!put, starts;
    if
#ifdef COMPLETE_OVERTAKES
    :: _pid == NEIGHBOR -> completes[SLOT(_pid)]++
#else
    :: _pid == NEIGHBOR && len(streams[_pid]) == 0 -> completes[SLOT(_pid)]++
#endif
    :: streams[_pid]!complete, 0
    fi
  }
}

active [2] proctype Handler() {
  byte origin = _pid - 2;
  byte epoch;
end:
  do
  :: atomic { streams[origin]?put, epoch -> assert(exposed[origin] == epoch); cells[origin] = epoch }
  :: atomic { streams[origin]?complete, _ -> completes[SLOT(origin)]++ }
  od
}

inline post(origin) { tally[origin]++; exposed[origin] = tally[origin]; posts[origin]++ }
inline wait(origin) {
  completes[SLOT(origin)] >= tally[origin];
  assert(cells[origin] == tally[origin]);
  exposed[origin] = 0
}

active proctype Target() {
  byte tally[2];
  do
  :: tally[0] < EPOCHS -> post(0); wait(0)
  :: tally[1] < EPOCHS -> post(1); wait(1)
  :: tally[0] < EPOCHS && tally[1] < EPOCHS -> post(0); post(1); wait(0); wait(1)
  :: else -> break
  od
}
