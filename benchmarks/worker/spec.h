// One row of the table of workloads, as a worker receives it. workloads.py documents the fields.
//
//   const Spec spec = ParseSpec("kind=transfer call=put count=8 sync=flush");
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace osc::bench {

enum class Call : uint8_t { kPut, kGet, kAccumulate, kGetAccumulate, kCompareAndSwap, kIncrement };
enum class Type : uint8_t { kUint8, kInt32, kInt64, kFloat, kDouble, kComplex };
enum class Reduction : uint8_t { kSum, kMax, kXor, kReplace, kNoOp };
enum class Sync : uint8_t {
  kFlush,
  kFlushLocal,
  kFlushAll,
  kRequest,
  kLock,
  kLockShared,
  kLockAll,
  kFence,
  kPscw,
};
enum class Memory : uint8_t { kAllocate, kShared, kCreate, kAllocMem, kDynamic };
enum class Scatter : uint8_t { kNone, kVector, kFace, kIndexed, kRagged };

struct Spec {
  std::string kind;
  Call call = Call::kPut;
  Type type = Type::kInt64;
  Reduction reduction = Reduction::kSum;
  Sync sync = Sync::kFlush;
  Memory memory = Memory::kAllocate;
  Scatter layout = Scatter::kNone;
  int count = 1;
  int offset = 0;
  int blocks = 1;
  int stride = 1;
  int batch = 1;
  int threads = 1;
  int pause_us = 0;
  bool alike = false;
  bool fresh = false;
  bool contended = false;
  bool computes = false;
};

Spec ParseSpec(const std::string& text);

size_t SizeOf(Type type);

// The elements that one call covers, as blocks.
struct Geometry {
  explicit Geometry(const Spec& spec);

  std::vector<int> starts;
  std::vector<int> lengths;
  int elements = 0;
  // Elements from the first that the layout could hold to the last.
  int extent = 0;
};

// Stirs the bits of a number, so that workloads are irregular but repeat exactly.
constexpr uint64_t Mix(uint64_t bits) {
  bits = (bits + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 32)) * 0xd6e8feb86659fd93;
  return bits ^ (bits >> 32);
}

// `count` different numbers below `limit`, in random order.
std::vector<int> Draw(int count, int limit);

// Ends the process with a message.
[[noreturn]] void Die(const std::string& message);

}  // namespace osc::bench
