// An arrangement of elements, spelled with MPI's type constructors. Testees hand these to their
// library; the oracle lists the positions itself.
//
//   const Datatype column = Arrange(STRIDED, 3);  // Positions(column) is {0, 2, 4}.
#pragma once

#include <cstdint>
#include <vector>

#include "conformance/case.pb.h"

namespace osc::conformance {

// Makes a type from the one before it. Distances count elements.
struct Constructor {
  enum Kind : uint8_t { kVector, kIndexed, kResized };
  struct Run {
    int64_t offset;
    int64_t length;
  };

  Kind kind = kVector;
  int64_t count = 0;
  int64_t block = 0;
  // For kResized, the new extent.
  int64_t stride = 0;
  std::vector<Run> runs = {};
};

struct Datatype {
  // Innermost first. With none, the type is the element.
  std::vector<Constructor> constructors = {};
  int64_t repetitions = 0;
};

Datatype Arrange(Arrangement arrangement, int64_t count);

// Every position of Arrange(arrangement, count) is below this, and none is negative.
int64_t SpanOf(Arrangement arrangement, int64_t count);

// Where each element lies, in the type's order.
std::vector<int64_t> Positions(const Datatype& datatype);

}  // namespace osc::conformance
