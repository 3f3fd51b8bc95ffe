/* Fence: Synchronizer::Fence and Signals::Barrier.
 *
 * In each epoch every rank puts to its left neighbour, and any rank may refuse the fence. Links keep
 * their order, but nothing orders one link against another.
 *
 * Checked: no deadlock; after a fence, the epoch's put has arrived and every rank has entered; and
 * all ranks agree on whether it was refused.
 *
 * check: deadlock RANKS=2
 * check: deadlock RANKS=3
 * check: deadlock RANKS=4
 * fault: deadlock RANKS=4 NO_FLUSH
 * fault: deadlock RANKS=3 ONE_ROUND
 * fault: deadlock RANKS=2 ONE_VETO_WORD
 */
#define EPOCHS 2
#if RANKS == 2 || defined(ONE_ROUND)
#define ROUNDS 1
#else
#define ROUNDS 2
#endif
#ifdef ONE_VETO_WORD
#define PARITY(epoch) 0
#else
#define PARITY(epoch) ((epoch) % 2)
#endif

/* A signal carries its round, and the epoch of its veto or zero. */
mtype = { put, signal };
/* From a rank to the one `distance` ahead. */
chan links[RANKS * (RANKS - 1)] = [4] of { mtype, byte, byte };
#define LINK(from, distance) links[(from) * (RANKS - 1) + (distance) - 1]

typedef Control { byte arrivals[2]; bool vetoes[2]; byte cell };
Control ranks[RANKS];

/* For the assertions alone. */
byte entered[RANKS];
bool refused[EPOCHS + 1];

active [RANKS] proctype Rank() {
  byte epoch, round;
  bool veto;
  for (epoch : 1 .. EPOCHS) {
    LINK(_pid, RANKS - 1)!put, 0, epoch;
    /* Between two ranks the signal follows the data. With more, the put must be confirmed. */
#if RANKS > 2 && !defined(NO_FLUSH)
    ranks[(_pid + RANKS - 1) % RANKS].cell == epoch;
#endif
    atomic {
      entered[_pid] = epoch;
      if :: veto = false :: _pid == 0 -> veto = true; refused[epoch] = true fi
    }
    for (round : 0 .. ROUNDS - 1) {
      LINK(_pid, 1 << round)!signal, round, veto * epoch;
      ranks[_pid].arrivals[round] >= epoch;
      veto = veto || ranks[_pid].vetoes[PARITY(epoch)]
    }
    atomic {
      if :: veto -> ranks[_pid].vetoes[PARITY(epoch)] = false :: else fi;
      assert(ranks[_pid].cell >= epoch);
      for (round : 0 .. RANKS - 1) { assert(entered[round] >= epoch) }
      assert(veto == refused[epoch]);
      round = 0;
      veto = false
    }
  }
}

/* The target's handler for one link. */
active [RANKS * (RANKS - 1)] proctype Handler() {
  byte link = _pid - RANKS;
  byte to = (link / (RANKS - 1) + link % (RANKS - 1) + 1) % RANKS;
  byte round, epoch;
end:
  do
  :: atomic { links[link]?put, round, epoch -> ranks[to].cell = epoch; epoch = 0 }
  :: atomic {
      links[link]?signal, round, epoch ->
      if :: epoch != 0 -> ranks[to].vetoes[PARITY(epoch)] = true :: else fi;
      ranks[to].arrivals[round]++;
      round = 0;
      epoch = 0
    }
  od
}
