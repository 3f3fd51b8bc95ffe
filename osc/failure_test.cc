// Each test needs a job of its own, since a rank dies in it or is cut off.
#include <sched.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "osc/testing.h"
#include "transport/wire.h"

namespace osc {
namespace {

using transport::Kind;

// Ends the process as a crash would, but with a status that lets the test pass.
[[noreturn]] void Vanish() { _exit(0); }

class DeathTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(world_, World::Join());
    ASSERT_OK_AND_ASSIGN(window_, UntypedWindow::Allocate(*world_, 64, 8));
  }
  void TearDown() override {
    EXPECT_FALSE(window().Free().ok());
    // A survivor that left early would be a second death.
    EXPECT_OK(world().Subgroup(std::array{0, 2, 3}).value().Barrier());
  }
  const World& world() { return world_.value(); }
  UntypedWindow& window() { return window_.value(); }
  bool IsVictim() { return world().rank() == 1; }
  static auto NamesVictim() { return IsError(ErrorClass::kProcAborted, "rank 1 is dead"); }

 private:
  std::optional<World> world_;
  std::optional<UntypedWindow> window_;
};

TEST_F(DeathTest, Fence) {
  if (IsVictim()) Vanish();
  EXPECT_THAT(window().Fence(), NamesVictim());
}

TEST_F(DeathTest, LockHolder) {
  int64_t value = 0;
  if (IsVictim()) {
    ASSERT_OK(window().Lock(LockType::kExclusive, 0));
    ASSERT_OK(window().Flush(0));
  }
  // It may see the death early.
  world().Barrier().IgnoreError();
  if (IsVictim()) Vanish();
  absl::Status status = window().LockAll();
  if (status.ok()) status = window().GetBytes(&value, sizeof value, 0, 0);
  if (status.ok()) status = window().Flush(0);
  EXPECT_THAT(status, NamesVictim());
}

TEST_F(DeathTest, StripeHolder) {
  const int64_t one = 1;
  if (IsVictim()) {
    ASSERT_TRUE(window().state().lane(1).stripes->TryLock(0, 1));
  }
  world().Barrier().IgnoreError();
  if (IsVictim()) Vanish();
  absl::Status status = window().Lock(LockType::kShared, 1, kNoCheck);
  if (status.ok()) status = window().AccumulateOne(&one, ElementType::kInt64, 1, 0, Op::kSum);
  if (status.ok()) status = window().Unlock(1);
  EXPECT_THAT(status, NamesVictim());
}

TEST_F(DeathTest, Creation) {
  if (IsVictim()) Vanish();
  EXPECT_THAT(UntypedWindow::Allocate(world(), 8, 1).status(), NamesVictim());
}

// Rank 0 goes behind its own checks and sends rank 1 what no origin would.
class ForgeryTest : public testing::Test {
 protected:
  void Forge(const transport::Record& header, const transport::Writer& body, ErrorClass error_class,
             const char* complaint) {
    ASSERT_OK_AND_ASSIGN(const World world, World::Join());
    std::array<int64_t, 6> memory{};
    ASSERT_OK_AND_ASSIGN(auto window, UntypedWindow::Create(world, &memory[1], 32, 1));
    if (world.rank() == 0) {
      transport::Port& port = window.state().port;
      const transport::Guard guard(port.engine());
      transport::Record record = header;
      record.size = static_cast<uint32_t>(body.bytes().size());
      std::memcpy(port.RouteTo(1).Send(record), body.bytes().data(), record.size);
      EXPECT_THAT(port.Flush(1, transport::Port::Completion::kRemote),
                  IsError(error_class, complaint));
    }
    EXPECT_EQ(window.Free().ok(), error_class == ErrorClass::kRmaRange);
    EXPECT_THAT(memory, testing::Each(0));
  }
  void ExpectCutOff(const transport::Record& header, const transport::Writer& body,
                    const char* why) {
    Forge(header, body, ErrorClass::kProcAborted, why);
  }
  static transport::Writer Words(std::initializer_list<int64_t> words) {
    transport::Writer writer;
    for (const int64_t word : words) writer.Add(word);
    return writer;
  }
};

TEST_F(ForgeryTest, OutOfRange) {
  for (const int64_t offset : {int64_t{25}, int64_t{-8}, INT64_MAX}) {
    Forge({Kind::kPut}, Words({offset, -1}), ErrorClass::kRmaRange, "outside the 32 bytes");
  }
}

TEST_F(ForgeryTest, Malformed) {
  constexpr auto kSum = static_cast<uint8_t>(Op::kSum);
  constexpr auto kWord = static_cast<uint8_t>(ElementType::kInt64);
  ExpectCutOff({static_cast<Kind>(200)}, Words({0}), "unknown record");
  ExpectCutOff({Kind::kPut}, Words({}), "malformed place");
  ExpectCutOff({Kind::kPut, transport::kPiece}, Words({0, 8, 0, 32, 16, -1}), "outside its access");
  ExpectCutOff({Kind::kPut, transport::kPiece}, Words({0, 1, 8, 0, 3, -1}), "malformed place");
  ExpectCutOff({Kind::kPut, transport::kBulk}, Words({0, INT64_MAX}), "impossible size");
  ExpectCutOff({Kind::kShape, transport::kLast}, Words({-1, -1, -1}), "malformed layout");
  ExpectCutOff({Kind::kAccumulate, 0, 99, kSum}, Words({0, 1}), "illegal operator");
  ExpectCutOff({Kind::kAccumulate, 0, kWord, kSum}, Words({0}).Add(1), "partial elements");
  ExpectCutOff({Kind::kLock, 0, 2}, Words({}), "out of turn");
  ExpectCutOff({Kind::kReply}, Words({1}), "fits no request");
}

// The CPUs that the progress thread may use; empty if there is none.
std::string ProgressThreadCpus() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(task.path() / "status");
    std::string word;
    if (!(status >> word >> word) || word != "osc-progress") continue;
    while (status >> word && word != "Cpus_allowed_list:") {
    }
    status >> word;
    return word;
  }
  return "";
}

TEST(ProgressThreadTest, IsPinnedOrOff) {
  const std::string cpu = std::to_string(sched_getcpu());
  for (const std::string& setting : {cpu, std::string("off")}) {
    setenv("OSC_PROGRESS", setting.c_str(), /*replace=*/1);
    ASSERT_OK_AND_ASSIGN(const World world, World::Join());
    EXPECT_EQ(ProgressThreadCpus(), "");
    int cell = 0;
    ASSERT_OK_AND_ASSIGN(auto window, Window<int>::Create(world, {&cell, 1}));
    EXPECT_EQ(ProgressThreadCpus(), setting == "off" ? "" : cpu);
    ASSERT_OK_AND_ASSIGN(auto epoch, window.LockAll());
    epoch.Accumulate(1 - world.rank(), 0, 5, kSum);
    ASSERT_OK(std::move(epoch).Close());
    ASSERT_OK(std::move(window).Free());
    EXPECT_EQ(cell, 5);
  }
  unsetenv("OSC_PROGRESS");
}

}  // namespace
}  // namespace osc
