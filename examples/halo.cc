// Heat spreading over a square plate whose edge is held at zero.
//
//   oscrun -n 4 halo --steps=1000
//
// Each rank owns a tile of the plate. Before every step it puts the tile's outer rows and columns
// into the halos of its four neighbours. At the end rank 0 gets all tiles and compares them with a
// serial run.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "osc/osc.h"

ABSL_FLAG(uint32_t, steps, 500, "Number of time steps.");
ABSL_FLAG(uint16_t, size, 256, "Cells along each side of the plate.");

namespace {

// Cells of the plate. In memory a halo one cell wide surrounds them, so they count from 1.
struct Tile {
  size_t top;
  size_t left;
  size_t rows;
  size_t columns;
};

// The ranks as a grid, as nearly square as their number allows.
class Grid {
 public:
  Grid(int ranks, size_t plate) : plate_(plate) {
    for (int rows = 1; rows * rows <= ranks; ++rows) {
      if (ranks % rows == 0) rows_ = rows;
    }
    columns_ = ranks / rows_;
  }

  int rows() const { return rows_; }
  int columns() const { return columns_; }

  Tile TileOf(int rank) const {
    const int row = rank / columns_;
    const int column = rank % columns_;
    const size_t top = Cut(row, rows_);
    const size_t left = Cut(column, columns_);
    return {top, left, Cut(row + 1, rows_) - top, Cut(column + 1, columns_) - left};
  }
  // Transfers to kProcNull do nothing, so the plate's edge needs no special case.
  int Neighbour(int rank, int down, int right) const {
    const int row = rank / columns_ + down;
    const int column = rank % columns_ + right;
    const bool inside = row >= 0 && row < rows_ && column >= 0 && column < columns_;
    return inside ? row * columns_ + column : osc::kProcNull;
  }

  // Every rank stores its tile in an array that would hold the largest one and its halo.
  size_t pitch() const { return Cut(1, columns_) + 3; }
  size_t cells() const { return (Cut(1, rows_) + 3) * pitch(); }

 private:
  size_t Cut(int part, int parts) const {
    return plate_ * static_cast<size_t>(part) / static_cast<size_t>(parts);
  }

  size_t plate_;
  int rows_ = 1;
  int columns_;
};

// An uneven pattern, so that any misplaced cell shows.
void Heat(const Tile& tile, size_t pitch, double* cells) {
  for (size_t row = 1; row <= tile.rows; ++row) {
    for (size_t column = 1; column <= tile.columns; ++column) {
      const auto y = static_cast<double>(tile.top + row);
      const auto x = static_cast<double>(tile.left + column);
      cells[row * pitch + column] = 50 + 50 * std::sin(0.11 * x + 0.003 * x * y + 0.07 * y);
    }
  }
}

void Step(const Tile& tile, size_t pitch, const double* now, double* next) {
  for (size_t row = 1; row <= tile.rows; ++row) {
    for (size_t i = row * pitch + 1; i <= row * pitch + tile.columns; ++i) {
      next[i] = 0.2 * (now[i] + now[i - 1] + now[i + 1] + now[i - pitch] + now[i + pitch]);
    }
  }
}

// A rectangle in an array whose rows are `pitch` apart.
absl::StatusOr<osc::Layout> Rectangle(size_t rows, size_t columns, size_t pitch) {
  return osc::Layout::Strided(static_cast<int64_t>(rows), static_cast<int64_t>(columns),
                              static_cast<int64_t>(pitch), osc::Layout::Of<double>());
}

// The window holds two arrays, which take turns as the present and the next step. So one fence a
// step is enough: nobody puts into an array that its owner is still reading.
absl::Status Solve(const Grid& grid, uint32_t steps, osc::Window<double>& window) {
  const int rank = window.rank();
  const Tile tile = grid.TileOf(rank);
  const size_t pitch = grid.pitch();
  double* const cells = window.local().data();
  std::fill_n(cells, 2 * grid.cells(), 0.0);
  Heat(tile, pitch, cells);

  OSC_ASSIGN_OR_RETURN(const osc::Layout row, Rectangle(1, tile.columns, pitch));
  OSC_ASSIGN_OR_RETURN(const osc::Layout column, Rectangle(tile.rows, 1, pitch));
  const int up = grid.Neighbour(rank, -1, 0);
  const int down = grid.Neighbour(rank, 1, 0);
  const int left = grid.Neighbour(rank, 0, -1);
  const int right = grid.Neighbour(rank, 0, 1);
  const size_t rows_above = up == osc::kProcNull ? 0 : grid.TileOf(up).rows;
  const size_t columns_left = left == osc::kProcNull ? 0 : grid.TileOf(left).columns;

  OSC_ASSIGN_OR_RETURN(auto epoch, window.Fence());
  size_t now = 0;
  size_t next = grid.cells();
  const auto at = [&](size_t y, size_t x) { return now + y * pitch + x; };
  for (uint32_t step = 0; step < steps; ++step) {
    epoch.Put(up, at(rows_above + 1, 1), row, {cells + at(1, 1), row});
    epoch.Put(down, at(0, 1), row, {cells + at(tile.rows, 1), row});
    epoch.Put(left, at(1, columns_left + 1), column, {cells + at(1, 1), column});
    epoch.Put(right, at(1, 0), column, {cells + at(1, tile.columns), column});
    OSC_RETURN_IF_ERROR(epoch.Fence());
    Step(tile, pitch, cells + now, cells + next);
    std::swap(now, next);
  }
  return std::move(epoch).Close();
}

// Gets every rank's tile, and compares the plate with one computed here alone.
absl::Status Check(const Grid& grid, size_t size, uint32_t steps, osc::Window<double>& window) {
  const size_t pitch = size + 2;
  std::vector<double> plate(pitch * pitch);
  OSC_ASSIGN_OR_RETURN(auto epoch, window.LockAll());
  for (int rank = 0; rank < window.size(); ++rank) {
    const Tile tile = grid.TileOf(rank);
    OSC_ASSIGN_OR_RETURN(const auto there, Rectangle(tile.rows, tile.columns, grid.pitch()));
    OSC_ASSIGN_OR_RETURN(const auto here, Rectangle(tile.rows, tile.columns, pitch));
    epoch.Get(rank, steps % 2 * grid.cells() + grid.pitch() + 1, there,
              {&plate[(tile.top + 1) * pitch + tile.left + 1], here});
  }
  OSC_RETURN_IF_ERROR(std::move(epoch).Close());

  const Tile whole = {0, 0, size, size};
  std::vector<double> serial(plate.size());
  std::vector<double> next(plate.size());
  Heat(whole, pitch, serial.data());
  for (uint32_t step = 0; step < steps; ++step) {
    Step(whole, pitch, serial.data(), next.data());
    serial.swap(next);
  }
  if (plate != serial) return absl::InternalError("the result differs from the serial run's");
  std::cout << "Every cell matches the serial run.\n";
  return absl::OkStatus();
}

absl::Status Run(size_t size, uint32_t steps) {
  OSC_ASSIGN_OR_RETURN(const auto world, osc::World::Join());
  const Grid grid(world.size(), size);
  if (std::cmp_less(size, grid.columns())) {
    return absl::InvalidArgumentError(absl::StrCat("--size must be at least ", grid.columns()));
  }
  OSC_ASSIGN_OR_RETURN(auto window, osc::Window<double>::Allocate(world, 2 * grid.cells()));

  const auto start = std::chrono::steady_clock::now();
  OSC_RETURN_IF_ERROR(Solve(grid, steps, window));
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

  if (world.rank() == 0) {
    std::cout << absl::StrCat(steps, " steps of ", size, " x ", size, " cells on ", grid.rows(),
                              " x ", grid.columns(), " ranks took ",
                              std::round(time.count() * 10) / 10, " ms.\n");
    OSC_RETURN_IF_ERROR(Check(grid, size, steps, window));
  }
  return std::move(window).Free();
}

}  // namespace

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage(
      "solves the heat equation on a grid of ranks, and checks the result");
  const absl::Status status = absl::ParseCommandLine(argc, argv).size() > 1
                                  ? absl::InvalidArgumentError("usage: halo [--steps=N] [--size=N]")
                                  : Run(absl::GetFlag(FLAGS_size), absl::GetFlag(FLAGS_steps));
  if (!status.ok()) std::cerr << absl::StrCat("halo: ", status.message(), "\n");
  return status.ok() ? 0 : 1;
}
