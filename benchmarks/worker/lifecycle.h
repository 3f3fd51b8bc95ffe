// The workloads that make windows and attach memory, on any interface that has those.
//
//   return MakeMeasurement<MpiWindow>(world, spec);
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <memory>
#include <thread>
#include <vector>

#include "benchmarks/worker/serve.h"
#include "benchmarks/worker/transfer.h"

namespace osc::bench {

inline std::byte* BytesOf(int64_t* word) { return reinterpret_cast<std::byte*>(word); }

// Whether a word put at the start of the window arrives.
template <typename Window>
bool CarriesAWord(typename Window::World& world, Window& window) {
  int64_t word = 0x05c;
  auto* const first = reinterpret_cast<int64_t*>(window.local());
  *first = 0;
  world.Barrier();
  if (world.rank() == kOrigin) {
    window.Lock(true, [&](auto& access) { access.PutOne(window.Displacement(0), BytesOf(&word)); });
  }
  world.Barrier();
  return world.rank() != kTarget || *reinterpret_cast<int64_t*>(window.Synchronized()) == word;
}

template <typename Window>
class MakeAndFree : public Measurement {
 public:
  MakeAndFree(typename Window::World& world, const Spec& spec) : world_(world), spec_(spec) {}

  void Run(int64_t iterations, Meter& meter) override {
    // A dynamic window is timed empty.
    const int count = spec_.memory == Memory::kDynamic ? 0 : spec_.count;
    world_.Barrier();
    meter.Start();
    for (int64_t i = 0; i < iterations; ++i) Window(world_, spec_.memory, Type::kInt64, count);
    meter.Stop();
  }
  bool Check() override {
    Window window(world_, spec_.memory, Type::kInt64, spec_.count);
    return CarriesAWord(world_, window);
  }

 private:
  typename Window::World& world_;
  const Spec spec_;
};

// The processor time that a rank with an open window uses while it sleeps for a millisecond.
template <typename Window>
class Idle : public Measurement {
 public:
  Idle(typename Window::World& world, const Spec& spec)
      : world_(world), window_(world, spec.memory, Type::kInt64, 1) {}

  void Run(int64_t iterations, Meter& meter) override {
    right_ &= CarriesAWord(world_, window_);
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(iterations));
    meter.Add(static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC);
  }
  bool Check() override { return right_; }

 private:
  typename Window::World& world_;
  Window window_;
  bool right_ = true;
};

// The target attaches `blocks` regions a page apart. Then either the origin gets a word from
// `batch` of them at random, or with `fresh` the target detaches and attaches them in turn.
template <typename Window>
class Regions : public Measurement {
 public:
  Regions(typename Window::World& world, const Spec& spec)
      : world_(world),
        spec_(spec),
        regions_(static_cast<size_t>(spec.blocks)),
        memory_(regions_ * kPitch),
        window_(world, Memory::kDynamic, Type::kInt64, 0),
        address_(world.FromTarget(reinterpret_cast<int64_t>(memory_.data()))),
        words_(static_cast<size_t>(spec.batch)) {
    if (world.rank() != kTarget) return;
    for (size_t i = 0; i < regions_; ++i) {
      memory_[i * kPitch] = WordOf(i);
      window_.Attach(Region(i), kRegionBytes);
    }
  }
  ~Regions() override {
    world_.Barrier();
    for (size_t i = 0; i < regions_ && world_.rank() == kTarget; ++i) window_.Detach(Region(i));
  }

  void Run(int64_t iterations, Meter& meter) override {
    world_.Barrier();
    if (spec_.fresh && world_.rank() == kTarget) {
      meter.Start();
      for (int64_t i = 0; i < iterations; ++i) {
        std::byte* const region = Region(Pick(next_++));
        window_.Detach(region);
        window_.Attach(region, kRegionBytes);
      }
      meter.Stop();
    } else if (!spec_.fresh && world_.rank() == kOrigin) {
      Read(iterations, meter);
    }
    world_.Barrier();
  }
  bool Check() override {
    world_.Barrier();
    if (Meter unused(false); world_.rank() == kOrigin) Read(3, unused);
    return right_;
  }

 private:
  static constexpr size_t kPitch = 8192 / sizeof(int64_t);
  static constexpr int64_t kRegionBytes = 256;

  static int64_t WordOf(size_t region) { return static_cast<int64_t>(Mix(region)); }
  std::byte* Region(size_t region) { return BytesOf(&memory_[region * kPitch]); }
  size_t Pick(uint64_t turn) const { return (Mix(turn) >> 32) * regions_ >> 32; }

  void Read(int64_t iterations, Meter& meter) {
    window_.LockAll([&](auto& access) {
      meter.Start();
      for (int64_t i = 0; i < iterations; ++i) {
        for (size_t j = 0; j < words_.size(); ++j) {
          const auto offset = static_cast<int64_t>(Pick(next_ + j) * kPitch * sizeof(int64_t));
          access.GetOne(address_ + offset, BytesOf(&words_[j]));
        }
        access.Flush();
        for (const int64_t word : words_) right_ &= word == WordOf(Pick(next_++));
      }
      meter.Stop();
    });
  }

  typename Window::World& world_;
  const Spec spec_;
  const size_t regions_;
  std::vector<int64_t> memory_;
  Window window_;
  const int64_t address_;
  std::vector<int64_t> words_;
  uint64_t next_ = 0;
  bool right_ = true;
};

// Null for a kind that is not one of these.
template <typename Window>
std::unique_ptr<Measurement> MakeMeasurement(typename Window::World& world, const Spec& spec) {
  if (spec.kind == "transfer") return std::make_unique<Transfer<Window>>(world, spec);
  if (spec.kind == "window") return std::make_unique<MakeAndFree<Window>>(world, spec);
  if (spec.kind == "regions") return std::make_unique<Regions<Window>>(world, spec);
  if (spec.kind == "idle") return std::make_unique<Idle<Window>>(world, spec);
  return nullptr;
}

}  // namespace osc::bench
