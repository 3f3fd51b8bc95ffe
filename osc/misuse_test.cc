// Misuse of the typed API that must not compile. Each expression is also tried with types for which
// it is right, so that a slip in the expression cannot pass for a refusal.

#include <complex>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "gtest/gtest.h"
#include "osc/osc.h"

namespace osc {
namespace {

struct Particle {
  double position;
  int32_t charge;
};

template <typename T>
constexpr bool kMakesWindow = requires { typename Window<T>; };

template <typename T, Op kOp>
constexpr bool kAccumulates =
    requires(LockEpoch<T> epoch, T value) { epoch.Accumulate(0, 0, value, Operator<kOp>()); };

template <typename T, Op kOp>
constexpr bool kFetches = requires(LockEpoch<T> epoch, T value) {
  epoch.FetchAndOp(0, 0, value, value, Operator<kOp>());
};

template <typename T>
constexpr bool kSwaps =
    requires(LockEpoch<T> epoch, T value) { epoch.CompareAndSwap(0, 0, value, value, value); };

template <typename Subject, typename Buffer = std::span<double>>
constexpr bool kPuts = requires(Subject subject, Buffer buffer) { subject.Put(0, 0, buffer); };

template <typename Subject, typename Buffer = std::span<double>>
constexpr bool kGets = requires(Subject subject, Buffer buffer) { subject.Get(0, 0, buffer); };

template <typename Epoch>
constexpr bool kFlushes = requires(Epoch epoch) { epoch.Flush(0); };

template <typename Epoch>
constexpr bool kRequests =
    requires(Epoch epoch, std::span<double> buffer) { epoch.RequestGet(0, 0, buffer); };

template <typename Epoch>
constexpr bool kCloses = requires { std::declval<Epoch>().Close(); };

template <typename Subject>
constexpr bool kFrees = requires { std::declval<Subject>().Free(); };

TEST(Misuse, WindowsHoldOnlyWhatCanBeCopiedAsBytes) {
  EXPECT_TRUE(kMakesWindow<Particle>);
  EXPECT_FALSE(kMakesWindow<std::string>);
}

TEST(Misuse, OnlyAnAccessEpochTransfers) {
  EXPECT_TRUE(kPuts<FenceEpoch<double>> && kPuts<AccessEpoch<double>> && kPuts<LockEpoch<double>>);
  EXPECT_FALSE(kPuts<Window<double>>);
  EXPECT_FALSE(kPuts<ExposureEpoch>);
}

TEST(Misuse, BuffersHaveTheWindowsType) {
  EXPECT_TRUE((kPuts<LockEpoch<double>, std::span<const double>>));
  EXPECT_FALSE((kPuts<LockEpoch<double>, std::span<float>>));
  EXPECT_TRUE((kGets<LockEpoch<double>, double>));
  EXPECT_FALSE((kGets<LockEpoch<double>, float>));
  EXPECT_FALSE((kGets<LockEpoch<double>, std::span<const double>>));
}

TEST(Misuse, OperatorsNeedATypeThatTheyAreDefinedOn) {
  EXPECT_TRUE((kAccumulates<int, Op::kBitXor> && kAccumulates<Located<double>, Op::kMinLoc>));
  EXPECT_FALSE((kAccumulates<double, Op::kBitXor>));
  EXPECT_FALSE((kAccumulates<double, Op::kMinLoc>));
  EXPECT_FALSE((kAccumulates<std::complex<double>, Op::kMax>));
  EXPECT_FALSE((kAccumulates<bool, Op::kSum>));
  EXPECT_FALSE((kAccumulates<Particle, Op::kSum>));
  EXPECT_FALSE((kFetches<double, Op::kBitXor>));
}

TEST(Misuse, NoOpIsOnlyForFetching) {
  EXPECT_TRUE((kFetches<double, Op::kNoOp>));
  EXPECT_FALSE((kAccumulates<double, Op::kNoOp>));
}

TEST(Misuse, CompareAndSwapTakesNoFloatingPoint) {
  EXPECT_TRUE(kSwaps<int64_t>);
  EXPECT_FALSE(kSwaps<double>);
}

TEST(Misuse, FlushesAndRequestsNeedAPassiveEpoch) {
  EXPECT_TRUE(kFlushes<LockEpoch<double>> && kRequests<LockEpoch<double>>);
  EXPECT_FALSE(kFlushes<FenceEpoch<double>> || kRequests<FenceEpoch<double>>);
  EXPECT_FALSE(kFlushes<AccessEpoch<double>> || kRequests<AccessEpoch<double>>);
}

TEST(Misuse, ClosingAndFreeingConsumeTheirObject) {
  EXPECT_TRUE(kCloses<LockEpoch<double>> && kCloses<FenceEpoch<double>> && kFrees<Window<double>>);
  EXPECT_FALSE(kCloses<LockEpoch<double>&> || kCloses<FenceEpoch<double>&>);
  EXPECT_FALSE(kFrees<Window<double>&>);
}

TEST(Misuse, EpochsAndWindowsAreNotCopied) {
  EXPECT_TRUE(std::is_move_constructible_v<LockEpoch<double>>);
  EXPECT_FALSE(std::is_copy_constructible_v<LockEpoch<double>>);
  EXPECT_TRUE(std::is_move_constructible_v<Window<double>>);
  EXPECT_FALSE(std::is_copy_constructible_v<Window<double>>);
}

}  // namespace
}  // namespace osc
