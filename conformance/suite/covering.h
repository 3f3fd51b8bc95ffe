// Chooses few points that together hold every pair of values, and every combination asked for.
//
//   const Space space = {.sizes = {3, 4, 2}, .combinations = {{0, 1, 2}}};
//   for (const Point& point : Cover(space)) ...  // point[axis] is the index of a value.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace osc::conformance {

inline constexpr int kUnset = -1;
using Point = std::vector<int>;

struct Space {
  // How many values each axis has.
  std::vector<int> sizes;
  // Sets of axes.
  std::vector<std::vector<size_t>> combinations = {};
  // Whether the point may be, or with some axes kUnset may yet become, a wanted one.
  std::function<bool(const Point&)> allows = [](const Point&) { return true; };
};

// An upper bound on the number of points, found at once. It may be inexact beyond 2^53.
double CountTuples(const Space& space);

// The same points in the same order every time.
std::vector<Point> Cover(const Space& space);

}  // namespace osc::conformance
