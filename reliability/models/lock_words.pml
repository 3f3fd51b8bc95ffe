/* BasicLockAttempt, for lock.pml and writers.pml. `writer`, `waiting` and `readers` are one word. */
bool writer;
byte waiting, readers;
byte next_ticket, serving;
byte host_readers;
/* A writer has taken the word and given it back, which wakes nobody. */
bool backed_off;

#define NEW 0
#define QUEUED 1
#define HELD 2
typedef Attempt { bool exclusive; byte stage; byte ticket };

/* Whether a reader has given way to waiting writers for long enough. */
#ifndef IMPATIENT
#define IMPATIENT true
#endif

#define WRITERS_NEXT (waiting != 0 && !writer)
#define MAY_ADVANCE(a) ( \
    (!a.exclusive && a.stage == NEW && (!WRITERS_NEXT || IMPATIENT)) || \
    (!a.exclusive && a.stage == QUEUED && !writer) || \
    (a.exclusive && serving == a.ticket && host_readers == 0 && !writer && readers == 0))

#ifdef WRITER_IGNORES_LOCK_ALL
#define NO_LOCK_ALL true
#else
#define NO_LOCK_ALL (host_readers == 0)
#endif

inline advance_reader(a) {
  if
  :: a.stage == NEW ->
    if
    :: !WRITERS_NEXT || IMPATIENT -> readers++; a.stage = QUEUED
    :: WRITERS_NEXT
    fi
  :: else
  fi;
  if :: atomic { a.stage == QUEUED && !writer -> a.stage = HELD } :: else fi
}

/* TryLock. */
inline try_writer(a) {
  if
  :: atomic { !writer && waiting == 0 && readers == 0 -> writer = true };
    if
    :: atomic { NO_LOCK_ALL -> a.stage = HELD }
    :: else -> atomic { writer = false; backed_off = true }
    fi
  :: else
  fi
}

inline advance_writer(a) {
  if
  :: a.stage == NEW ->
    try_writer(a);
    if
    :: a.stage == NEW ->
      waiting++;
      atomic { a.ticket = next_ticket; next_ticket = (next_ticket + 1) % 4; a.stage = QUEUED }
    :: else
    fi
  :: else
  fi;
  if
  :: a.stage == QUEUED && serving == a.ticket ->
    if
    :: host_readers == 0 ->
      if
      :: atomic { !writer && readers == 0 -> writer = true; waiting-- };
        if
        :: NO_LOCK_ALL -> atomic { serving = (serving + 1) % 4; a.stage = HELD; a.ticket = 0 }
        :: else -> atomic { writer = false; waiting++; backed_off = true }
        fi
      :: else
      fi
    :: else
    fi
  :: else
  fi
}

inline advance(a) { if :: a.exclusive -> advance_writer(a) :: else -> advance_reader(a) fi }

inline release(a) {
  atomic { if :: a.exclusive -> writer = false :: else -> readers-- fi; a.stage = NEW }
}
