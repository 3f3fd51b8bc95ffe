#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "debug/test/programs.h"
#include "osc/untyped_window.h"

namespace osc::debug {
namespace {

// Rank 2 is the target unless a program says otherwise. Displacements count bytes.
constexpr int kTarget = 2;
constexpr int64_t kFlag = 800;

struct Program {
  void Put(int64_t at = 0) { Must(window.PutBytes(data.data(), 16, kTarget, at)); }
  void Get(int64_t at = 8) { Must(window.GetBytes(result.data(), 16, kTarget, at)); }
  void Add(ElementType type, int64_t at) {
    Must(window.AccumulateOne(data.data(), type, kTarget, at, Op::kSum));
  }
  void Flush() { Must(window.Flush(kTarget)); }
  void Barrier() const { Must(world.Barrier()); }
  void AwaitFlag(int64_t at) {
    for (int64_t seen = 0; seen == 0; Flush()) {
      Must(window.FetchAndOp(nullptr, &seen, ElementType::kInt64, kTarget, at, Op::kNoOp));
    }
  }
  // Rank 0 does the first, and rank 1 the second, in one fence epoch unless it is fixed.
  void Fenced(auto first, auto second) {
    Must(window.Fence());
    if (rank == 0) first();
    if (fixed) Must(window.Fence());
    if (rank == 1) second();
    Must(window.Fence());
  }
  void Passive(auto body) {
    Must(window.LockAll());
    body();
    Must(window.UnlockAll());
  }

  const World& world;
  UntypedWindow& window;
  const int rank;
  const bool fixed;
  std::array<int64_t, 4> data = {1, 1, 1, 1};
  std::array<int64_t, 4> result = {};
};

void PutPut(Program& p) {
  p.Fenced([&] { p.Put(0); }, [&] { p.Put(8); });
}
void PutGet(Program& p) {
  p.Fenced([&] { p.Put(); }, [&] { p.Get(); });
}
void PutAccumulate(Program& p) {
  p.Fenced([&] { p.Put(); }, [&] { p.Add(ElementType::kInt64, 8); });
}
void GetAccumulate(Program& p) {
  p.Fenced([&] { p.Get(); }, [&] { p.Add(ElementType::kInt64, 8); });
}

void Types(Program& p) {
  p.Passive([&] {
    p.Add(p.rank == 1 && !p.fixed ? ElementType::kInt32 : ElementType::kInt64, p.rank < 2 ? 0 : 8);
  });
}

void Alignment(Program& p) {
  p.Passive([&] {
    if (p.rank < 2) p.Add(ElementType::kInt64, p.rank == 1 && !p.fixed ? 4 : 0);
  });
}

// Columns whose bounds overlap, with and without a cell in common.
void Strided(Program& p) {
  const Layout word = Layout::Of<int64_t>();
  const Layout column = Must(Layout::StridedBytes(4, 1, p.rank == 0 ? 32 : 40, word));
  p.Passive([&] {
    if (p.rank < 2)
      Must(p.window.Put({p.data.data(), 4, word}, {kTarget,
                                                   p.rank == 0 ? 0
                                                   : p.fixed   ? 8 + 32
                                                               : 24,
                                                   1, column}));
  });
}

void LocalFlush(Program& p) {
  p.Passive([&] {
    if (p.rank != 0) return;
    p.Put();
    Must(p.fixed ? p.window.Flush(kTarget) : p.window.FlushLocal(kTarget));
    p.Get();
  });
}

void BarrierWithoutFlush(Program& p) {
  p.Passive([&] {
    if (p.rank == 0) p.Put();
    if (p.fixed) p.Flush();
    p.Barrier();
    if (p.rank == 1) p.Get();
  });
}

void SharedLocks(Program& p) {
  if (p.rank > 1) return;
  Must(p.window.Lock(p.fixed && p.rank == 0 ? LockType::kExclusive : LockType::kShared, kTarget));
  p.rank == 0 ? p.Put() : p.Get();
  Must(p.window.Unlock(kTarget));
}

void AgainstLockAll(Program& p) {
  if (p.rank == 1) return p.Passive([&] { p.Get(); });
  if (p.rank != 0) return;
  Must(p.window.Lock(p.fixed ? LockType::kExclusive : LockType::kShared, kTarget));
  p.Put();
  Must(p.window.Unlock(kTarget));
}

void FlagBeforeFlush(Program& p) {
  p.Passive([&] {
    if (p.rank == 0) {
      p.Put();
      if (p.fixed) p.Flush();
      p.Add(ElementType::kInt64, kFlag);
    } else if (p.rank == 1) {
      p.AwaitFlag(kFlag);
      p.Get();
      // Having seen the update, it may overwrite it.
      Must(p.window.PutBytes(p.data.data(), 8, kTarget, kFlag));
    }
  });
}

// Rank 0's flag orders it before rank 3, whose flag orders it before rank 1.
void WrongFlag(Program& p) {
  p.Passive([&] {
    if (p.rank == 0) {
      p.Put();
      p.Flush();
      p.Add(ElementType::kInt64, kFlag);
    } else if (p.rank == 3) {
      if (p.fixed) p.AwaitFlag(kFlag);
      p.Add(ElementType::kInt64, kFlag + 8);
    } else if (p.rank == 1) {
      p.AwaitFlag(kFlag + 8);
      p.Get();
    }
  });
}

void NoCredit(Program& p) {
  p.Passive([&] {
    for (uint64_t round = 1; round <= 2; ++round) {
      if (p.rank == 0) {
        Must(p.window.PutBytesNotify(p.data.data(), 16, kTarget, 0, 0));
        if (p.fixed) Must(p.window.WaitCounter(1, round));
      } else if (p.rank == kTarget) {
        Must(p.window.WaitCounter(0, round));
        Must(p.window.Notify(0, 1));
      }
    }
  });
}

void Exposure(Program& p, Assertions assertions, auto access) {
  if (p.rank == kTarget) {
    Must(p.window.Post(std::array{0, 1}, assertions));
    Must(p.window.Wait());
  } else if (p.rank < 2) {
    Must(p.window.Start(std::array{kTarget}));
    access();
    Must(p.window.Complete());
  }
}

void OneExposure(Program& p) {
  for (const int writer : {0, 1}) {
    Exposure(p, 0, [&] {
      if (p.fixed ? p.rank == writer : writer == 0) p.Put();
    });
  }
}

void ChangedBuffer(Program& p) {
  p.Passive([&] {
    if (p.rank != 0) return;
    p.Put();
    if (p.fixed) Must(p.window.FlushLocal(kTarget));
    p.data[1] = 2;
  });
}

void ChangedRequestBuffer(Program& p) {
  p.Passive([&] {
    if (p.rank != 0) return;
    const Layout word = Layout::Of<int64_t>();
    const Layout even = Must(Layout::StridedBytes(2, 1, 16, word));
    Request request;
    Must(p.window.Put({p.data.data(), 1, even}, {kTarget, 0, 2, word}, &request));
    p.data[p.fixed ? 1 : 2] = 2;
    Must(request.Wait());
    p.data[0] = 2;
  });
}

void NoPrecede(Program& p) {
  Must(p.window.Fence(kNoPrecede));
  if (p.rank == 0) p.Put();
  Must(p.window.Fence(p.fixed ? 0 : kNoPrecede));
}

void NoSucceed(Program& p) { Must(p.window.Fence(p.fixed || p.rank == 1 ? kNoSucceed : 0)); }

void FenceNoPut(Program& p) {
  Must(p.window.Fence(p.rank == kTarget ? kNoPut : 0));
  if (p.rank == 0) p.fixed ? p.Get() : p.Put();
  Must(p.window.Fence());
}

void PostNoPut(Program& p) {
  Exposure(p, kNoPut, [&] {
    if (p.rank == 0) p.fixed ? p.Get() : p.Put();
  });
}

void StartNoCheck(Program& p) {
  if (p.rank == kTarget) Must(p.window.Post(std::array{0}, kNoCheck));
  if (p.fixed) p.Barrier();
  if (p.rank == 0) Must(p.window.Start(std::array{kTarget}, kNoCheck));
  p.Barrier();
  if (p.rank == 0) Must(p.window.Complete());
  if (p.rank == kTarget) Must(p.window.Wait());
}

void PostNoCheck(Program& p) {
  if (p.rank == kTarget) Must(p.window.Post(std::array{0}, p.fixed ? 0 : kNoCheck));
  if (p.rank == 0) Must(p.window.Start(std::array{kTarget}));
  if (p.rank == 0) Must(p.window.Complete());
  if (p.rank == kTarget) Must(p.window.Wait());
}

void LockNoCheck(Program& p) {
  for (const int holder : {0, 1}) {
    if (p.rank == holder) {
      Must(p.window.Lock(LockType::kExclusive, kTarget, holder == 0 ? kNoCheck : 0));
      Must(p.window.Unlock(kTarget));
    }
    if (p.fixed) p.Barrier();
  }
}

// More accesses than an origin keeps open, and a race with the first.
void Flood(Program& p) {
  p.Passive([&] {
    if (p.rank == 0) {
      p.Put();
      if (p.fixed) p.Flush();
      for (int i = 0; i < 10'000; ++i) {
        Must(p.window.AccumulateElements(p.data.data(), 2, ElementType::kInt64, kTarget, kFlag,
                                         Op::kSum));
      }
      p.Get();
    }
  });
}

}  // namespace

void RunMistakes(const World& world, bool fixed) {
  const std::vector<std::pair<const char*, void (*)(Program&)>> programs = {
      {"put-put", PutPut},
      {"put-get", PutGet},
      {"put-accumulate", PutAccumulate},
      {"get-accumulate", GetAccumulate},
      {"types", Types},
      {"alignment", Alignment},
      {"strided", Strided},
      {"local-flush", LocalFlush},
      {"barrier", BarrierWithoutFlush},
      {"shared-locks", SharedLocks},
      {"lock-all", AgainstLockAll},
      {"early-flag", FlagBeforeFlush},
      {"wrong-flag", WrongFlag},
      {"no-credit", NoCredit},
      {"one-exposure", OneExposure},
      {"buffer", ChangedBuffer},
      {"request-buffer", ChangedRequestBuffer},
      {"noprecede", NoPrecede},
      {"nosucceed", NoSucceed},
      {"fence-noput", FenceNoPut},
      {"post-noput", PostNoPut},
      {"start-nocheck", StartNoCheck},
      {"post-nocheck", PostNoCheck},
      {"lock-nocheck", LockNoCheck},
      {"flood", Flood}};
  for (const auto& [name, run] : programs) {
    UntypedWindow window = Must(UntypedWindow::Allocate(world, 1024, 1, {{"osc_name", name}}));
    std::ranges::fill(std::span(static_cast<char*>(window.local().base), 1024), 0);
    Must(world.Barrier());
    Program program = {world, window, world.rank(), fixed};
    run(program);
    Must(window.Free());
  }
}

}  // namespace osc::debug
