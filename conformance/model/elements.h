// Elements as bytes: making them, combining them and printing them, one at a time and plainly.
//
//   std::string cell = Elements(FLOAT, /*count=*/1, {.values = {2}});
//   Combine(FLOAT, SUM, cell.data(), operand.data());
//   std::string text = Describe(FLOAT, cell.data());
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "conformance/case.pb.h"

namespace osc::conformance {

// `values` repeated or, if there are none, pseudo-random ones. Those are small, except in unsigned
// types, so that a few sums are exact in any order.
struct Data {
  std::vector<int64_t> values = {};
  uint64_t seed = 0;
};

int64_t SizeOf(Type type);

void Fill(Type type, char* elements, int64_t count, const Data& data);
std::string Elements(Type type, int64_t count, const Data& data);

// cell = cell `op` operand.
void Combine(Type type, Operator op, char* cell, const char* operand);

// Zeroes the padding within elements, which no call has to keep.
void ClearPadding(Type type, std::string& elements);

std::string Describe(Type type, const char* element);

uint64_t Digest(std::string_view bytes);

// A well-mixed function of `x`, the same everywhere.
uint64_t Scramble(uint64_t x);

}  // namespace osc::conformance
