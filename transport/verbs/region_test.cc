// RDMA and atomics between real processes, and what happens when the target stops or goes.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>
#include <numeric>
#include <random>

#include "transport/error.h"
#include "transport/verbs/memory.h"
#include "transport/verbs/testing.h"

namespace osc::transport::verbs {
namespace {

using testing::Child;
using testing::Node;
using testing::Noise;

TEST(Region, MovesEverySizeFromAndToEveryKindOfMemory) {
  constexpr size_t kLargest = (256 << 10) + 3;
  Target target(kLargest + 1);
  unsigned seed = 0;
  for (const bool registered : {false, true}) {
    for (const size_t size : {0UL, 1UL, 128UL, 129UL, 8192UL, 8193UL, 131073UL, kLargest}) {
      std::string source = Noise(size, ++seed);
      std::string destination(size + 2, '-');
      std::vector<std::unique_ptr<LocalRegion>> exposed;
      for (std::string* buffer : {&source, &destination}) {
        if (registered) exposed.push_back(*target.node().transport().Expose(Bytes(*buffer)));
      }
      ASSERT_TRUE(target.region().Put(1, Bytes(source)).ok());
      ASSERT_TRUE(target.Flush().ok());
      ASSERT_TRUE(target.region().Get(1, Bytes(destination).subspan(1, size)).ok());
      ASSERT_TRUE(target.Flush().ok());
      EXPECT_TRUE(destination == "-" + source + "-") << size << " " << registered;
    }
  }
  EXPECT_TRUE(target.Contents() == '\0' + Noise(kLargest, seed));
}

TEST(Region, GathersAndScattersShortAndLongRuns) {
  constexpr size_t kRuns = 40;
  Target target(kRuns * 4000);
  for (const size_t run : {3UL, 50UL, 4000UL}) {
    std::string memory = Noise(2 * kRuns * run, static_cast<unsigned>(run));
    const auto exposed = target.node().transport().Expose(Bytes(memory));
    std::vector<iovec> even = {{nullptr, 0}};
    std::vector<iovec> odd;
    std::string expected;
    for (size_t at = 0; at < memory.size(); at += 2 * run) {
      even.push_back({&memory[at], run});
      odd.push_back({&memory[at + run], run});
      expected += memory.substr(at, run) + memory.substr(at, run);
    }
    ASSERT_TRUE(target.region().PutGathered(0, even).ok());
    ASSERT_TRUE(target.Flush().ok());
    ASSERT_TRUE(target.region().GetScattered(0, odd).ok());
    ASSERT_TRUE(target.Flush().ok());
    EXPECT_TRUE(memory == expected) << run;
  }
}

TEST(Region, ASourceIsFreeAtOnceIfSmallAndElseAfterALocalFlush) {
  constexpr size_t kWords = 600;
  std::vector<uint64_t> expected(2 * kWords);
  std::iota(expected.begin(), expected.end(), 1);
  Target target(expected.size() * 8);
  RemoteRegion& region = target.region();
  ASSERT_GE(region.copy_limit(), 64U);
  for (uint64_t word = 1; word <= kWords; ++word) {
    ASSERT_TRUE(region.Put((word - 1) * 8, std::as_bytes(std::span(&word, 1))).ok());
  }
  std::vector<uint64_t> rest(expected.begin() + kWords, expected.end());
  ASSERT_TRUE(region.Put(kWords * 8, std::as_bytes(std::span(rest))).ok());
  target.node().Await([&] { return *region.FlushLocal(); });
  std::ranges::fill(rest, 0);
  ASSERT_TRUE(target.Flush().ok());
  EXPECT_EQ(std::memcmp(target.Contents().data(), expected.data(), expected.size() * 8), 0);
}

TEST(Region, NeverUsesTheRegistrationOfPagesThatWereReplaced) {
  constexpr size_t kSize = 256 << 10;
  Target target(kSize);
  void* pages = nullptr;
  std::unique_ptr<LocalRegion> first_page;
  for (const char fill : {'a', 'b', 'c'}) {
    pages = mmap(pages, kSize, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | (pages != nullptr ? MAP_FIXED : 0), -1, 0);
    std::memset(pages, fill, kSize);
    const std::span memory(static_cast<std::byte*>(pages), kSize);
    if (fill == 'a') {
      // This leaves a registration of all the pages alive.
      const auto all = target.node().transport().Expose(memory);
      first_page = *target.node().transport().Expose(memory.first(4096));
    }
    ASSERT_TRUE(target.region().Put(0, memory).ok());
    ASSERT_TRUE(target.Flush().ok());
    std::string last(1, '-');
    ASSERT_TRUE(target.region().Get(kSize - 1, Bytes(last)).ok());
    ASSERT_TRUE(target.Flush().ok());
    EXPECT_EQ(last[0], fill);
  }
  munmap(pages, kSize);
}

TEST(Region, LeavesMemoryThatCannotBePinnedToTheStream) {
  Node node("verbs", testing::kParentId);
  void* const page = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT_EQ(*node.transport().Expose({static_cast<std::byte*>(page), 4096}), nullptr);
  munmap(page, 4096);
}

// Adds 1 to the word `count` times, and returns the sum of what it fetched.
uint64_t Increment(Node& node, RemoteRegion& region, size_t count) {
  std::vector<uint64_t> fetched(count);
  for (uint64_t& previous : fetched) EXPECT_TRUE(region.FetchAdd(0, 1, &previous).ok());
  node.Await([&] { return *region.Flush(); });
  return std::accumulate(fetched.begin(), fetched.end(), uint64_t{0});
}

TEST(Atomics, TheOwnerAndAPeerLoseNoUpdate) {
  constexpr size_t kEach = 300;
  Child child("verbs", [](Node& node) {
    const auto region = AttachOffered(node, 0);
    node.Send(0, std::to_string(1'000'000 + Increment(node, *region, kEach)));
  });
  Node node("verbs", testing::kParentId);
  const PeerIndex peer = child.Meet(node);
  ASSERT_TRUE(node.transport().has_atomics());
  uint64_t word = 0;
  const auto exposed = *node.transport().Expose(std::as_writable_bytes(std::span(&word, 1)));
  const auto own = *node.transport().Attach(kSelf, exposed->key());
  OfferRegion(node, peer, *exposed);
  const uint64_t mine = Increment(node, *own, kEach);
  EXPECT_EQ(mine + std::stoul(node.Take(peer, 7)) - 1'000'000, kEach * (2 * kEach - 1));
  EXPECT_EQ(word, 2 * kEach);
  EXPECT_EQ(ErrorClassOf(own->FetchAdd(4, 1, &word)), ErrorClass::kDisp);
  EXPECT_TRUE(child.Succeeded());
}

TEST(StoppedTarget, TransfersAndAtomicsFinishBehindAFullStream) {
  Target target(64);
  RemoteRegion& region = target.region();
  target.process().Stop();
  const std::string flood(1 << 20, 'c');
  while (target.node().Offer(target.peer(), flood) != 0) {
  }
  uint64_t value = 5;
  uint64_t missed = 0;
  uint64_t swapped = 0;
  ASSERT_TRUE(region.Put(8, std::as_bytes(std::span(&value, 1))).ok());
  ASSERT_TRUE(target.Flush().ok());
  ASSERT_TRUE(region.CompareSwap(8, 4, 100, &missed).ok());
  ASSERT_TRUE(target.Flush().ok());
  ASSERT_TRUE(region.CompareSwap(8, 5, 9, &swapped).ok());
  ASSERT_TRUE(target.Flush().ok());
  ASSERT_TRUE(region.Get(8, std::as_writable_bytes(std::span(&value, 1))).ok());
  ASSERT_TRUE(target.Flush().ok());
  EXPECT_EQ((std::array{missed, swapped, value}), (std::array<uint64_t, 3>{5, 5, 9}));
}

TEST(Failure, AWithdrawnKeyFailsItsRegionAndNothingElse) {
  Target target(64);
  for (uint64_t round = 0; round < 2; ++round) {
    const auto stale = target.Attach();
    target.Withdraw();
    std::array<uint64_t, 3> fetched{};
    ASSERT_TRUE(target.region().FetchAdd(0, 1, &fetched[0]).ok());
    ASSERT_TRUE(stale->FetchAdd(0, 100, &fetched[1]).ok());
    ASSERT_TRUE(target.region().FetchAdd(0, 1, &fetched[2]).ok());
    EXPECT_EQ(ErrorClassOf(target.Flush(*stale)), ErrorClass::kRmaRange);
    ASSERT_TRUE(target.Flush().ok());
    EXPECT_EQ(fetched, (std::array<uint64_t, 3>{2 * round, 0, 2 * round + 1}));
  }
  EXPECT_EQ(target.Contents()[0], 4);
}

TEST(Failure, ADeadTargetFailsTheFlush) {
  Target target(64);
  target.process().Kill();
  uint64_t previous = 0;
  ASSERT_TRUE(target.region().FetchAdd(0, 1, &previous).ok());
  absl::StatusOr<bool> flushed;
  while (!(flushed = target.region().Flush()).value_or(true)) {
    target.node().ProbeOnce(target.peer());
  }
  EXPECT_EQ(ErrorClassOf(flushed.status()), ErrorClass::kProcAborted);
  EXPECT_EQ(ErrorClassOf(target.region().FetchAdd(0, 1, &previous)), ErrorClass::kProcAborted);
}

TEST(Failure, ADestroyedRegionLeavesTheCallersBuffersAlone) {
  constexpr size_t kSize = 100'000;
  Target target(kSize);
  std::string bounced(kSize, '-');
  std::string registered(kSize, '-');
  const auto exposed = target.node().transport().Expose(Bytes(registered));
  auto region = target.Attach();
  ASSERT_TRUE(region->Get(0, Bytes(registered)).ok());
  ASSERT_TRUE(region->Get(0, Bytes(bounced)).ok());
  region.reset();
  std::ranges::fill(bounced, 'x');
  std::ranges::fill(registered, 'x');
  // This follows both on the same pair.
  ASSERT_TRUE(target.region().FetchAdd(0, 0, nullptr).ok());
  ASSERT_TRUE(target.Flush().ok());
  EXPECT_TRUE(bounced + registered == std::string(2 * kSize, 'x'));
}

TEST(ExposedRanges, AgreeWithASearchOfAll) {
  std::minstd_rand random(1);
  ExposedRanges index;
  std::array<ExposedRanges::Range, 12> ranges;
  for (int step = 0; step < 2000; ++step) {
    ExposedRanges::Range& range = ranges[random() % ranges.size()];
    if (range.end != 0) index.Remove(range);
    range.begin = random() % 20;
    range.end = range.begin + 1 + random() % 10;
    index.Add(range);
    const uintptr_t begin = random() % 25;
    const uintptr_t end = begin + 1 + random() % 6;
    const auto holds = [&](const auto& each) { return each.begin <= begin && end <= each.end; };
    const ExposedRanges::Range* const found = index.Find(begin, end);
    ASSERT_EQ(found != nullptr && holds(*found), std::ranges::any_of(ranges, holds)) << step;
    ASSERT_TRUE(found == nullptr || holds(*found));
  }
}

}  // namespace
}  // namespace osc::transport::verbs
