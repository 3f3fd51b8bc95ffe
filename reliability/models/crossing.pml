/* Two lazy lock-alls take two targets' locks in opposite orders while a writer queues at each. With
 * strict preference for writers this deadlocks; a reader's bounded patience resolves it.
 *
 * The locks are those of lock_words.pml with each attempt's steps joined, as a handler runs them.
 *
 * check: deadlock
 * fault: deadlock ENDLESS_PATIENCE
 */
bool writer[2];
byte waiting[2], readers[2];

inline read_lock(target) {
#ifdef ENDLESS_PATIENCE
  atomic { waiting[target] == 0 || writer[target] -> readers[target]++ };
#else
  readers[target]++;
#endif
  !writer[target]
}

active [2] proctype LockAll() {
  read_lock(_pid);
  read_lock(1 - _pid);
  assert(!writer[0] && !writer[1]);
  readers[0]--;
  readers[1]--
}

active [2] proctype Writer() {
  byte target = _pid - 2;
  waiting[target]++;
  atomic { !writer[target] && readers[target] == 0 -> writer[target] = true; waiting[target]-- };
  writer[target] = false
}
