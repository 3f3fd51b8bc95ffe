// Times one kind of call under one kind of synchronization, on any interface.
//
//   return std::make_unique<Transfer<MpiWindow>>(world, spec);
//
// mpi_window.h shows what a `Window` offers. Its epochs hand an `access` to their body, which makes
// the calls. Everything is inline, since some calls take a nanosecond.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "benchmarks/worker/serve.h"
#include "benchmarks/worker/transfer_data.h"

namespace osc::bench {

template <typename Window>
class Transfer : public Measurement {
 public:
  Transfer(typename Window::World& world, const Spec& spec)
      : world_(world),
        spec_(spec),
        data_(spec),
        window_(world, spec.memory, spec.type, data_.window_elements()) {
    if (world.rank() == kTarget) data_.Fill(window_.local());
    for (const int64_t index : data_.places()) places_.push_back(window_.Displacement(index));
    if (spec.layout != Scatter::kNone) layout_.emplace(spec, data_.geometry());
  }

  void Run(int64_t iterations, Meter& meter) override {
    // The target's cue to stop computing. It differs from the last, and from what Fill wrote.
    cue_[0] = static_cast<std::byte>(1 + 2 * (++runs_ % 100));
    world_.Barrier();
    if (world_.rank() == kOrigin || spec_.contended) {
      Originate(iterations, meter);
    } else {
      Attend(iterations);
    }
    world_.Barrier();
    iterations_ += iterations;
  }

  bool Check() override {
    // An even number of exclusive ors would leave no trace.
    if (Meter unused(false); spec_.reduction == Reduction::kXor && iterations_ % 2 == 0) {
      Run(1, unused);
    }
    const int64_t updates = iterations_ * spec_.threads * (spec_.contended ? world_.size() : 1);
    if (world_.rank() == kOrigin) return data_.CheckResults(updates);
    return world_.rank() != kTarget || data_.CheckTarget(window_.Synchronized(), updates);
  }

 private:
  using Layout = typename Window::Layout;
  static constexpr double kComputeSlice = 1e-3;

  // Each `call` takes the access, the displacement, and the local source and result.
  void Originate(int64_t iterations, Meter& meter) {
    const int count = spec_.count;
    const Reduction op = spec_.reduction;
    const Call which = spec_.call;
    const auto passive = [&](auto call) { Passive(iterations, meter, call); };
    const auto any = [&](auto call) {
      spec_.sync < Sync::kLock ? passive(call) : InEpochs(iterations, meter, call);
    };
    if (layout_) {
      passive([&](auto& access, int64_t at, auto* from, auto* into) {
        if (spec_.fresh) layout_.emplace(spec_, data_.geometry());
        access.Move(which, op, at, *layout_, from, into);
      });
    } else if (spec_.sync == Sync::kRequest) {
      passive([=](auto& access, int64_t at, auto* from, auto* into) {
        access.Request(which, op, at, count, from, into);
      });
    } else if (which == Call::kCompareAndSwap) {
      passive([](auto& access, int64_t at, auto*, auto* into) { AddBySwap(access, at, into); });
    } else if (which == Call::kIncrement) {
      Increment(iterations, meter);
    } else if (count == 1 && which == Call::kPut) {
      any([](auto& access, int64_t at, auto* from, auto*) { access.PutOne(at, from); });
    } else if (count == 1 && which == Call::kGet) {
      any([](auto& access, int64_t at, auto*, auto* into) { access.GetOne(at, into); });
    } else if (count == 1 && which == Call::kAccumulate && op == Reduction::kSum) {
      any([](auto& access, int64_t at, auto* from, auto*) { access.AddOne(at, from); });
    } else if (count == 1 && which == Call::kGetAccumulate && op == Reduction::kSum) {
      passive([](auto& access, int64_t at, auto* from, auto* into) {
        access.FetchAndAdd(at, from, into);
      });
    } else {
      any([=](auto& access, int64_t at, auto* from, auto* into) {
        access.Move(which, op, at, count, from, into);
      });
    }
  }

  // `seen` remembers the value that the cell probably holds.
  static void AddBySwap(auto& access, int64_t at, std::byte* seen) {
    int64_t& old = *reinterpret_cast<int64_t*>(seen);
    for (;;) {
      const int64_t expected = old;
      const int64_t desired = expected + 1;
      access.CompareAndSwap(at, expected, desired, old);
      access.Flush();
      if (old == expected) break;
    }
    ++old;
  }

  // A read, a change and a write, which only the lock makes atomic.
  void Increment(int64_t iterations, Meter& meter) {
    int64_t value = 0;
    auto* const bytes = reinterpret_cast<std::byte*>(&value);
    meter.Start();
    for (int64_t i = 0; i < iterations; ++i) {
      window_.Lock(/*exclusive=*/true, [&](auto& access) {
        access.GetOne(places_[0], bytes);
        access.Flush();
        ++value;
        access.PutOne(places_[0], bytes);
      });
    }
    meter.Stop();
  }

  template <typename Issue>
  void Passive(int64_t iterations, Meter& meter, Issue call) {
    window_.LockAll([&](auto& access) {
      const int64_t stretches = spec_.pause_us > 0 ? iterations : 1;
      for (int64_t i = 0; i < stretches; ++i) {
        Compute(1e-6 * spec_.pause_us);
        const auto repeat = [&](int thread) {
          Repeat(iterations / stretches, access, data_.result(thread), call);
        };
        meter.Start();
        spec_.threads == 1 ? repeat(0) : InThreads(spec_.threads, repeat);
        meter.Stop();
      }
      if (spec_.computes) access.PutOne(window_.Displacement(data_.spare()), cue_);
    });
  }

  template <typename Issue>
  [[gnu::noinline]] void Repeat(int64_t iterations, auto access, std::byte* into, Issue call) {
    const std::byte* const from = data_.source();
    const Sync sync = spec_.sync;
    if (spec_.call == Call::kCompareAndSwap || (sync == Sync::kFlush && places_.size() == 1)) {
      const int64_t at = places_[0];
      const bool flushes = spec_.call != Call::kCompareAndSwap;
      for (int64_t i = 0; i < iterations; ++i) {
        call(access, at, from, into);
        if (flushes) access.Flush();
        KeepMemory();
      }
      return;
    }
    const size_t step = data_.step();
    for (int64_t i = 0; i < iterations; ++i) {
      size_t offset = 0;
      for (const int64_t at : places_) {
        call(access, at, from + offset, into + offset);
        offset += step;
      }
      access.Complete(sync);
      KeepMemory();
    }
    // Local completion must not leave work out of the time.
    access.Flush();
  }

  template <typename Issue>
  [[gnu::noinline]] void InEpochs(int64_t iterations, Meter& meter, Issue call) {
    const auto body = [call, at = places_[0], from = data_.source(),
                       into = data_.result(0)](auto& access) {
      call(access, at, from, into);
      KeepMemory();
    };
    const auto repeat = [&](auto epoch) {
      meter.Start();
      for (int64_t i = 0; i < iterations; ++i) epoch();
      meter.Stop();
    };
    if (spec_.sync == Sync::kFence) {
      window_.Fences([&](auto& access) {
        repeat([&] {
          body(access);
          access.Fence();
        });
      });
    } else if (spec_.sync == Sync::kPscw) {
      repeat([&] { window_.Start(body); });
    } else if (spec_.sync == Sync::kLockAll) {
      repeat([&] { window_.LockAll(body); });
    } else {
      repeat([&, exclusive = spec_.sync == Sync::kLock] { window_.Lock(exclusive, body); });
    }
  }

  // In the other modes, the target waits in the barrier that follows.
  void Attend(int64_t iterations) {
    if (spec_.sync == Sync::kFence) {
      window_.Fences([&](auto& access) {
        for (int64_t i = 0; i < iterations; ++i) access.Fence();
      });
    } else if (world_.rank() != kTarget) {
      return;
    } else if (spec_.sync == Sync::kPscw) {
      for (int64_t i = 0; i < iterations; ++i) window_.PostAndWait();
    } else if (spec_.computes) {
      const std::atomic_ref cue(
          window_.local()[static_cast<size_t>(data_.spare()) * SizeOf(spec_.type)]);
      while (cue != cue_[0]) {
        Compute(kComputeSlice);
        world_.Poll();
      }
    }
  }

  typename Window::World& world_;
  const Spec spec_;
  TransferData data_;
  Window window_;
  std::vector<int64_t> places_;
  std::optional<Layout> layout_;
  int64_t iterations_ = 0;
  int runs_ = 0;
  alignas(16) std::byte cue_[16] = {};
};

}  // namespace osc::bench
