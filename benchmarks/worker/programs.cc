#include "benchmarks/worker/programs.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <vector>

namespace osc::bench {
namespace {

uint64_t SumOverRanks(uint64_t mine) {
  uint64_t sum = 0;
  MPI_Allreduce(&mine, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  return sum;
}

// A zeroed window of 8-byte cells on each rank.
template <typename Cell>
class Program : public Measurement {
 public:
  void Run(int64_t iterations, Meter& meter) final {
    world_.Barrier();
    meter.Start();
    Work(iterations);
    meter.Stop();
    world_.Barrier();
    done_ += iterations;
  }

 protected:
  Program(const MpiWorld& world, const Spec& spec, int64_t cells)
      : world_(world),
        window_(world, spec.memory, Type::kInt64, cells),
        win_(window_.handle()),
        cells_(reinterpret_cast<Cell*>(window_.local()), static_cast<size_t>(cells)),
        rank_(static_cast<uint64_t>(world.rank())),
        ranks_(static_cast<uint64_t>(world.size())) {
    std::ranges::fill(cells_, 0);
  }
  virtual void Work(int64_t iterations) = 0;

  // Spreads hashes over the ranks without a division.
  int OwnerOf(uint64_t hash) const { return static_cast<int>((hash >> 32) * ranks_ >> 32); }

  const MpiWorld& world_;
  MpiWindow window_;
  const MPI_Win win_;
  const std::span<Cell> cells_;
  const uint64_t rank_;
  const uint64_t ranks_;
  int64_t done_ = 0;
};

// Random updates. An iteration is a batch of exclusive ors anywhere in the table, and a flush.
class Gups : public Program<uint64_t> {
 public:
  Gups(const MpiWorld& world, const Spec& spec)
      : Program(world, spec, kCells), values_(static_cast<size_t>(spec.batch)) {}

  // Repeating every update that fell here must clear the table.
  bool Check() override {
    window_.Synchronized();
    for (uint64_t rank = 0; rank < ranks_; ++rank) {
      for (uint64_t i = 0; i < static_cast<uint64_t>(done_) * values_.size(); ++i) {
        const uint64_t value = Update(rank, i);
        if (OwnerOf(value) == world_.rank()) cells_[value % kCells] ^= value;
      }
    }
    return std::ranges::count(cells_, 0) == kCells;
  }

 private:
  static constexpr int64_t kCells = 1 << 19;

  static uint64_t Update(uint64_t rank, uint64_t index) { return Mix((rank << 48) + index); }

  void Work(int64_t iterations) override {
    MPI_Win_lock_all(0, win_);
    uint64_t index = static_cast<uint64_t>(done_) * values_.size();
    for (int64_t i = 0; i < iterations; ++i) {
      for (uint64_t& value : values_) {
        value = Update(rank_, index++);
        MPI_Accumulate(&value, 1, MPI_UINT64_T, OwnerOf(value),
                       static_cast<MPI_Aint>(value % kCells), 1, MPI_UINT64_T, MPI_BXOR, win_);
      }
      MPI_Win_flush_all(win_);
    }
    MPI_Win_unlock_all(win_);
  }

  std::vector<uint64_t> values_;
};

// A hash table with linear probing that counts keys, as a k-mer counter does. An iteration counts
// one key, which claims a slot by compare-and-swap, and looks up one that was counted before.
class HashTable : public Program<uint64_t> {
 public:
  HashTable(const MpiWorld& world, const Spec& spec) : Program(world, spec, 2 * kSlots) {}

  bool Check() override {
    window_.Synchronized();
    uint64_t keys = 0;
    uint64_t counts = 0;
    for (size_t slot = 0; slot < kSlots; ++slot) {
      keys += cells_[2 * slot] != 0;
      counts += cells_[2 * slot + 1];
    }
    const auto done = static_cast<uint64_t>(done_);
    const bool all_keys = SumOverRanks(keys) == ranks_ * std::min(done, kKeys);
    return SumOverRanks(counts) == ranks_ * done && all_keys && all_found_;
  }

 private:
  static constexpr uint64_t kSlots = 1 << 16;
  static constexpr uint64_t kKeys = kSlots / 4;

  uint64_t Key(uint64_t index) const { return Mix(rank_ * kKeys + index % kKeys) | 1; }
  static MPI_Aint Slot(uint64_t key, uint64_t probe) {
    return static_cast<MPI_Aint>(2 * (((key >> 1) + probe) % kSlots));
  }

  void Count(uint64_t key) {
    const int owner = OwnerOf(key);
    const uint64_t empty = 0;
    for (uint64_t probe = 0;; ++probe) {
      uint64_t held = 0;
      MPI_Compare_and_swap(&key, &empty, &held, MPI_UINT64_T, owner, Slot(key, probe), win_);
      MPI_Win_flush(owner, win_);
      if (held != empty && held != key) continue;
      MPI_Accumulate(&kOne, 1, MPI_UINT64_T, owner, Slot(key, probe) + 1, 1, MPI_UINT64_T, MPI_SUM,
                     win_);
      return;
    }
  }

  uint64_t LookUp(uint64_t key) {
    const int owner = OwnerOf(key);
    for (uint64_t probe = 0;; ++probe) {
      uint64_t entry[2] = {};
      MPI_Get_accumulate(nullptr, 0, MPI_UINT64_T, entry, 2, MPI_UINT64_T, owner, Slot(key, probe),
                         2, MPI_UINT64_T, MPI_NO_OP, win_);
      MPI_Win_flush(owner, win_);
      if (entry[0] == key || entry[0] == 0) return entry[1];
    }
  }

  void Work(int64_t iterations) override {
    MPI_Win_lock_all(0, win_);
    for (int64_t i = done_; i < done_ + iterations; ++i) {
      Count(Key(static_cast<uint64_t>(i)));
      all_found_ &= LookUp(Key(static_cast<uint64_t>(i / 2))) > 0;
    }
    MPI_Win_unlock_all(win_);
  }

  static constexpr uint64_t kOne = 1;
  bool all_found_ = true;
};

// A seven-point stencil on a periodic grid, `blocks` cells a side on each rank. An iteration puts
// six faces between fences, and sweeps.
class Halo : public Program<uint64_t> {
 public:
  Halo(const MpiWorld& world, const Spec& spec)
      : Program(world, spec, 2 * Volume(spec.blocks + 2)), side_(spec.blocks + 2) {
    int dimensions[3] = {};
    const int periodic[] = {1, 1, 1};
    MPI_Dims_create(world.size(), 3, dimensions);
    // The ranks are split first across the faces that have no two cells side by side.
    std::ranges::reverse(dimensions);
    MPI_Comm grid;
    MPI_Cart_create(MPI_COMM_WORLD, 3, dimensions, periodic, 0, &grid);
    for (size_t axis = 0; axis < 3; ++axis) {
      Face& low = faces_[2 * axis];
      Face& high = faces_[2 * axis + 1];
      low = {Plane(axis, 1), Plane(axis, side_ - 1), 0};
      high = {Plane(axis, side_ - 2), Plane(axis, 0), 0};
      MPI_Cart_shift(grid, static_cast<int>(axis), 1, &low.neighbour, &high.neighbour);
    }
    MPI_Comm_free(&grid);
    ForEachCell([&](int64_t at) {
      total_ += Grid(0)[at] = Mix((rank_ << 32) + static_cast<uint64_t>(at));
    });
    total_ = SumOverRanks(total_);
  }
  ~Halo() override {
    for (Face& face : faces_) {
      MPI_Type_free(&face.edge);
      MPI_Type_free(&face.halo);
    }
  }

  // Each sweep counts every cell seven times, modulo 2^64, if all halos were right.
  bool Check() override {
    uint64_t expected = total_;
    for (int64_t step = 0; step < done_; ++step) expected *= 7;
    uint64_t sum = 0;
    ForEachCell([&](int64_t at) { sum += Grid(done_)[at]; });
    return SumOverRanks(sum) == expected;
  }

 private:
  struct Face {
    MPI_Datatype edge;
    MPI_Datatype halo;
    int neighbour;
  };

  static int64_t Volume(int64_t side) { return side * side * side; }
  uint64_t* Grid(int64_t step) const { return cells_.data() + step % 2 * Volume(side_); }

  MPI_Datatype Plane(size_t axis, int position) const {
    const int sizes[] = {side_, side_, side_};
    int box[] = {side_ - 2, side_ - 2, side_ - 2};
    int corner[] = {1, 1, 1};
    box[axis] = 1;
    corner[axis] = position;
    MPI_Datatype plane;
    MPI_Type_create_subarray(3, sizes, box, corner, MPI_ORDER_C, MPI_UINT64_T, &plane);
    MPI_Type_commit(&plane);
    return plane;
  }

  void ForEachCell(auto visit) const {
    const int64_t side = side_;
    for (int64_t z = 1; z < side - 1; ++z) {
      for (int64_t y = 1; y < side - 1; ++y) {
        for (int64_t x = 1; x < side - 1; ++x) visit((z * side + y) * side + x);
      }
    }
  }

  void Work(int64_t iterations) override {
    const int64_t row = side_;
    const int64_t plane = row * row;
    for (int64_t step = done_; step < done_ + iterations; ++step) {
      const uint64_t* const old = Grid(step);
      uint64_t* const next = Grid(step + 1);
      MPI_Win_fence(MPI_MODE_NOPRECEDE, win_);
      for (const Face& face : faces_) {
        MPI_Put(old, 1, face.edge, face.neighbour, old - cells_.data(), 1, face.halo, win_);
      }
      MPI_Win_fence(MPI_MODE_NOSUCCEED, win_);
      ForEachCell([=](int64_t at) {
        next[at] = old[at] + old[at - 1] + old[at + 1] + old[at - row] + old[at + row] +
                   old[at - plane] + old[at + plane];
      });
    }
  }

  const int side_;
  std::array<Face, 6> faces_ = {};
  uint64_t total_ = 0;
};

// Tiled matrix products, as Global Arrays programs do them. An iteration is one task: draw a number
// from rank 0's counter, get a tile of A and one of B, multiply, and accumulate into a tile of C.
class Tasks : public Program<double> {
 public:
  Tasks(const MpiWorld& world, const Spec& spec) : Program(world, spec, kCounter + 1) {
    MPI_Type_vector(kTile, kTile, kRow, MPI_DOUBLE, &tile_);
    MPI_Type_commit(&tile_);
    for (const int matrix : {kA, kB}) {
      for (int column = 0; column < kTilesEach; ++column) {
        const Tile tile = {world.rank(), matrix, column};
        ForEachCell(tile, [&](double& cell) { cell = tile.Value(); });
      }
    }
  }
  ~Tasks() override { MPI_Type_free(&tile_); }

  bool Check() override {
    window_.Synchronized();
    std::array<double, kTilesEach> expected = {};
    for (int64_t task = 0; task < done_; ++task) {
      const Tile c = TileOf(task, kC);
      if (c.owner != world_.rank()) continue;
      expected[static_cast<size_t>(c.column)] +=
          kTile * TileOf(task, kA).Value() * TileOf(task, kB).Value();
    }
    bool right = true;
    for (int column = 0; column < kTilesEach; ++column) {
      ForEachCell({world_.rank(), kC, column},
                  [&](double cell) { right &= cell == expected[static_cast<size_t>(column)]; });
    }
    return right;
  }

 private:
  enum Matrix { kA, kB, kC };
  static constexpr int kTile = 16;
  static constexpr int kTileCells = kTile * kTile;
  // Each rank has one row of tiles of each matrix.
  static constexpr int kTilesEach = 32;
  static constexpr int kRow = kTile * kTilesEach;
  static constexpr int kCounter = 3 * kTile * kRow;

  struct Tile {
    MPI_Aint At() const { return (MPI_Aint{matrix} * kRow + column) * kTile; }
    double Value() const { return 1 + (owner + matrix + column) % 7; }

    int owner;
    int matrix;
    int column;
  };

  Tile TileOf(int64_t task, Matrix matrix) const {
    const uint64_t hash = Mix(static_cast<uint64_t>(3 * task + matrix));
    return {OwnerOf(hash), matrix, static_cast<int>(hash % kTilesEach)};
  }

  void ForEachCell(const Tile& tile, auto visit) const {
    double* const first = cells_.data() + tile.At();
    for (int i = 0; i < kTileCells; ++i) visit(first[i / kTile * kRow + i % kTile]);
  }

  void Work(int64_t iterations) override {
    MPI_Win_lock_all(0, win_);
    for (;;) {
      const int64_t one = 1;
      int64_t ticket = 0;
      MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, kCounter, MPI_SUM, win_);
      MPI_Win_flush(0, win_);
      if (ticket - first_ticket_ >= iterations) break;
      Multiply(done_ + ticket - first_ticket_);
    }
    MPI_Win_unlock_all(win_);
    // Each rank has drawn one ticket too many.
    first_ticket_ += iterations + world_.size();
  }

  void Multiply(int64_t task) {
    double factors[2][kTileCells];
    for (const Matrix matrix : {kA, kB}) {
      const Tile tile = TileOf(task, matrix);
      MPI_Get(factors[matrix], kTileCells, MPI_DOUBLE, tile.owner, tile.At(), 1, tile_, win_);
    }
    MPI_Win_flush_local_all(win_);
    double product[kTileCells] = {};
    for (int i = 0; i < kTile; ++i) {
      for (int k = 0; k < kTile; ++k) {
        for (int j = 0; j < kTile; ++j) {
          product[i * kTile + j] += factors[kA][i * kTile + k] * factors[kB][k * kTile + j];
        }
      }
    }
    const Tile c = TileOf(task, kC);
    MPI_Accumulate(product, kTileCells, MPI_DOUBLE, c.owner, c.At(), 1, tile_, MPI_SUM, win_);
    MPI_Win_flush_local(c.owner, win_);
  }

  MPI_Datatype tile_ = MPI_DATATYPE_NULL;
  int64_t first_ticket_ = 0;
};

// Two ranks hand a word back and forth. Plain MPI needs a put, a flush, a flag and a flush for
// each.
class Handoff : public Program<int64_t> {
 public:
  Handoff(const MpiWorld& world, const Spec& spec) : Program(world, spec, 2) {}

  bool Check() override { return right_; }

 private:
  void Work(int64_t iterations) override {
    MPI_Win_lock_all(0, win_);
    for (int64_t step = done_ + 1; step <= done_ + iterations && rank_ < 2; ++step) {
      if (rank_ == 1) Take(step);
      for (const MPI_Aint cell : {0, 1}) {
        MPI_Put(&step, 1, MPI_INT64_T, 1 - world_.rank(), cell, 1, MPI_INT64_T, win_);
        MPI_Win_flush(1 - world_.rank(), win_);
      }
      if (rank_ == 0) Take(step);
    }
    MPI_Win_unlock_all(win_);
  }

  void Take(int64_t step) {
    while (std::atomic_ref(cells_[1]) != step) world_.Poll();
    MPI_Win_sync(win_);
    right_ &= cells_[0] == step;
  }

  bool right_ = true;
};

}  // namespace

std::unique_ptr<Measurement> MakeProgram(const MpiWorld& world, const Spec& spec) {
  if (spec.kind == "gups") return std::make_unique<Gups>(world, spec);
  if (spec.kind == "hash_table") return std::make_unique<HashTable>(world, spec);
  if (spec.kind == "halo") return std::make_unique<Halo>(world, spec);
  if (spec.kind == "tasks") return std::make_unique<Tasks>(world, spec);
  if (spec.kind == "handoff") return std::make_unique<Handoff>(world, spec);
  return nullptr;
}

}  // namespace osc::bench
