// What the multi-process tests of //osc share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "osc/osc.h"

#define EXPECT_OK(expression) EXPECT_EQ((expression), absl::OkStatus())
#define ASSERT_OK(expression) ASSERT_EQ((expression), absl::OkStatus())
#define ASSERT_OK_AND_ASSIGN(variable, expression) \
  auto OSC_JOIN(result_, __LINE__) = (expression); \
  ASSERT_OK(OSC_JOIN(result_, __LINE__).status()); \
  variable = *std::move(OSC_JOIN(result_, __LINE__))

namespace osc {

// Matches a status of that class whose message holds the text.
MATCHER_P2(IsError, error_class, text, "") {
  *result_listener << "of class " << ErrorClassName(ErrorClassOf(arg));
  return ErrorClassOf(arg) == error_class &&
         std::string(arg.message()).find(text) != std::string::npos;
}

class JobTest : public testing::Test {
 public:
  static void SetUpTestSuite() { ASSERT_OK_AND_ASSIGN(Joined(), World::Join()); }
  static void TearDownTestSuite() {
    if (Joined()) {
      EXPECT_OK(Joined()->Barrier());
    }
    Joined().reset();
  }

 protected:
  static const World& world() { return Joined().value(); }
  static int rank() { return world().rank(); }
  static int size() { return world().size(); }
  static int right() { return (rank() + 1) % size(); }
  static int left() { return (rank() + size() - 1) % size(); }

 private:
  static std::optional<World>& Joined() {
    static std::optional<World> world;
    return world;
  }
};

// Runs a test on a zeroed window of each way to reach memory.
class FlavorTest : public JobTest, public testing::WithParamInterface<Flavor> {
 protected:
  void Open(size_t count) {
    own_.resize(count);
    auto made = GetParam() == Flavor::kAllocate  ? Window<int64_t>::Allocate(world(), count)
                : GetParam() == Flavor::kDynamic ? Window<int64_t>::CreateDynamic(world())
                                                 : Window<int64_t>::Create(world(), own_);
    ASSERT_OK(made.status());
    window_.emplace(*std::move(made));
    local_ = window().local();
    size_t start = 0;
    if (GetParam() == Flavor::kDynamic) {
      local_ = own_;
      ASSERT_OK_AND_ASSIGN(start, window().Attach(local_));
    }
    std::fill(local_.begin(), local_.end(), 0);
    ASSERT_OK_AND_ASSIGN(starts_, world().AllGather(start));
  }
  void TearDown() override {
    if (window_ && !HasFatalFailure()) {
      EXPECT_OK(std::move(*window_).Free());
    }
  }

  Window<int64_t>& window() { return window_.value(); }
  std::span<int64_t> local() const { return local_; }
  size_t Index(int target, size_t element) const {
    return starts_[static_cast<size_t>(target)] +
           element * (GetParam() == Flavor::kDynamic ? 8 : 1);
  }

 private:
  std::vector<int64_t> own_;
  std::optional<Window<int64_t>> window_;
  std::span<int64_t> local_;
  std::vector<size_t> starts_;
};

inline auto EachFlavor() {
  return testing::Values(Flavor::kAllocate, Flavor::kCreate, Flavor::kDynamic);
}

}  // namespace osc
