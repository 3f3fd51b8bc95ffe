// A fuzzer makes its first inputs with the real encoder, so that they never fall behind it.
//
//   if (WantsSeeds()) SaveSeed(shape.Encode());
#pragma once

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

namespace osc::reliability {

inline constexpr char kSeedDirectoryVariable[] = "FUZZ_SEEDS";

inline bool WantsSeeds() { return std::getenv(kSeedDirectoryVariable) != nullptr; }

inline void Require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "It does not hold that %s.\n", what);
  std::abort();
}

inline void SaveSeed(const std::string& bytes) {
  static int count = 0;
  const std::string directory = std::getenv(kSeedDirectoryVariable);
  std::ofstream file(directory + "/seed" + std::to_string(++count), std::ios::binary);
  Require((file << bytes).flush().good(), "a seed can be written");
}

}  // namespace osc::reliability
