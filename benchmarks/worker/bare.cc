#include "benchmarks/worker/bare.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <thread>

namespace osc::bench {
namespace {

void AddWords(Word* __restrict to, const Word* __restrict from, size_t count) {
  for (size_t i = 0; i < count; ++i) to[i] += from[i];
}

// Rank kOrigin moves the data, and rank kTarget holds the memory.
class Bare : public Measurement {
 public:
  void Run(int64_t iterations, Meter& meter) final {
    world_.Barrier();
    world_.rank() == kOrigin ? Originate(iterations, meter) : Attend(iterations);
    world_.Barrier();
    iterations_ += iterations;
  }
  bool Check() final {
    return world_.rank() == kOrigin ? data_.CheckResults(iterations_)
                                    : data_.CheckTarget(window_.local(), iterations_);
  }

 protected:
  Bare(const OscWorld& world, const Spec& spec, Memory memory)
      : world_(world),
        spec_(spec),
        data_(spec),
        window_(world, memory, spec.type, data_.window_elements()) {
    if (world.rank() == kTarget) data_.Fill(window_.local());
  }
  virtual void Originate(int64_t iterations, Meter& meter) = 0;
  virtual void Attend(int64_t /*iterations*/) {}

  const OscWorld& world_;
  const Spec spec_;
  TransferData data_;
  Untyped window_;
  int64_t iterations_ = 0;
};

class BareMemory : public Bare {
 public:
  BareMemory(const OscWorld& world, const Spec& spec)
      : Bare(world, spec, Memory::kAllocate),
        remote_(static_cast<std::byte*>(Must(window_.window().SharedQuery(kTarget)).base)) {}

 private:
  // Each `move` takes the remote words, the local source and result, and a length.
  void Originate(int64_t iterations, Meter& meter) override {
    meter.Start();
    if (spec_.type != Type::kInt64) {
      Bytes(iterations);
    } else if (spec_.call == Call::kPut) {
      Words(iterations, [](Word* to, const Word* from, Word*, size_t count) {
        std::memcpy(to, from, count * sizeof(Word));
      });
    } else if (spec_.call == Call::kGet) {
      Words(iterations, [](const Word* from, const Word*, Word* into, size_t count) {
        std::memcpy(into, from, count * sizeof(Word));
      });
    } else if (spec_.call == Call::kGetAccumulate) {
      Words(iterations, [](Word* to, const Word* from, Word* into, size_t) {
        *into = std::atomic_ref(*to).fetch_add(*from);
      });
    } else if (data_.geometry().elements == 1) {
      Words(iterations,
            [](Word* to, const Word* from, Word*, size_t) { std::atomic_ref(*to) += *from; });
    } else {
      Words(iterations,
            [](Word* to, const Word* from, Word*, size_t count) { AddWords(to, from, count); });
    }
    meter.Stop();
  }

  void Bytes(int64_t iterations) {
    std::byte* const remote = remote_ + static_cast<size_t>(spec_.offset) * SizeOf(spec_.type);
    std::byte* const to = spec_.call == Call::kPut ? remote : data_.result(0);
    const std::byte* const from = spec_.call == Call::kPut ? data_.source() : remote;
    for (int64_t i = 0; i < iterations; ++i) {
      std::memcpy(to, from, data_.step());
      KeepMemory();
    }
  }

  void Words(int64_t iterations, auto move) {
    if (spec_.count == 1) return Blocks(iterations, move, std::integral_constant<size_t, 1>());
    Blocks(iterations, move, static_cast<size_t>(spec_.count));
  }

  [[gnu::noinline]] void Blocks(int64_t iterations, auto move, auto length) {
    Word* const remote = reinterpret_cast<Word*>(remote_) + (spec_.batch > 1 ? 0 : spec_.offset);
    const auto* const from = reinterpret_cast<const Word*>(data_.source());
    auto* const into = reinterpret_cast<Word*>(data_.result(0));
    const auto repeat = [&](auto for_each) {
      for (int64_t i = 0; i < iterations; ++i) {
        size_t packed = 0;
        for_each([&](int64_t at) {
          move(remote + at, from + packed, into + packed, length);
          packed += length;
        });
        KeepMemory();
      }
    };
    const int64_t blocks = spec_.blocks;
    if (spec_.batch > 1) {
      repeat([&](auto visit) { std::ranges::for_each(data_.places(), visit); });
    } else if (spec_.layout == Scatter::kNone) {
      repeat([](auto visit) { visit(0); });
    } else if (spec_.layout == Scatter::kVector) {
      repeat([blocks, stride = int64_t{spec_.stride}](auto visit) {
        for (int64_t i = 0; i < blocks; ++i) visit(i * stride);
      });
    } else if (spec_.layout == Scatter::kFace) {
      repeat([blocks, side = blocks + 2](auto visit) {
        for (int64_t z = 1; z <= blocks; ++z) {
          for (int64_t y = 1; y <= blocks; ++y) visit((z * side + y) * side + 1);
        }
      });
    } else {
      repeat([&](auto visit) { std::ranges::for_each(data_.geometry().starts, visit); });
    }
  }

  std::byte* const remote_;
};

void MustCall(bool succeeded, const char* call) {
  if (!succeeded) Die(std::string(call) + ": " + std::strerror(errno));
}

class BareSocket : public Bare {
 public:
  BareSocket(const OscWorld& world, const Spec& spec)
      : Bare(world, spec, Memory::kCreate),
        socket_(socket(AF_INET, SOCK_STREAM, 0)),
        target_(window_.local() + static_cast<size_t>(spec.offset) * SizeOf(spec.type)) {
    // Where the system's default paces, osc takes this too.
    MustCall(setsockopt(socket_, IPPROTO_TCP, TCP_CONGESTION, "reno", 4) == 0, "setsockopt");
    sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (world.rank() == kTarget) {
      MustCall(bind(socket_, generic, size) == 0 && listen(socket_, 1) == 0, "listen");
      getsockname(socket_, generic, &size);
    }
    address.sin_port = static_cast<in_port_t>(world.FromTarget(address.sin_port));
    if (world.rank() == kTarget) {
      const int listener = std::exchange(socket_, accept(socket_, nullptr, nullptr));
      close(listener);
    } else {
      MustCall(connect(socket_, generic, size) == 0, "connect");
    }
    const int on = 1;
    MustCall(setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "setsockopt");
  }
  ~BareSocket() override { close(socket_); }

 private:
  void Originate(int64_t iterations, Meter& meter) override {
    const bool sends = spec_.call != Call::kGet;
    const bool fetches = spec_.call == Call::kGet || spec_.call == Call::kGetAccumulate;
    Word token = 0;
    for (int64_t i = 0; i < iterations; ++i) {
      if (spec_.pause_us > 0) Compute(1e-6 * spec_.pause_us);
      if (spec_.pause_us > 0 || i == 0) meter.Start();
      sends ? Send(data_.source(), data_.step()) : Send(&token, sizeof token);
      fetches ? Receive(data_.result(0), data_.step()) : Receive(&token, sizeof token);
      if (spec_.pause_us > 0 || i == iterations - 1) meter.Stop();
    }
  }

  void Attend(int64_t iterations) override {
    std::atomic<bool> served = false;
    const auto serve = [&] {
      for (int64_t i = 0; i < iterations; ++i) Answer();
      served = true;
    };
    if (!spec_.computes) return serve();
    const std::jthread server(serve);
    while (!served) {
    }
  }

  void Answer() {
    Word token = 0;
    if (spec_.call == Call::kGet) {
      Receive(&token, sizeof token);
      return Send(target_, data_.step());
    }
    if (spec_.call == Call::kPut) {
      Receive(target_, data_.step());
      return Send(&token, sizeof token);
    }
    auto* const words = reinterpret_cast<Word*>(target_);
    token = words[0];
    const auto count = static_cast<size_t>(spec_.count);
    for (size_t done = 0; done < count; done += piece_.size()) {
      const size_t length = std::min(piece_.size(), count - done);
      Receive(piece_.data(), length * sizeof(Word));
      AddWords(words + done, piece_.data(), length);
    }
    Send(&token, sizeof token);
  }

  void Send(const void* data, size_t size) const {
    Repeat(size, [&](size_t done) {
      return send(socket_, static_cast<const char*>(data) + done, size - done, MSG_DONTWAIT);
    });
  }
  void Receive(void* data, size_t size) const {
    const int flags = spec_.computes && world_.rank() == kTarget ? 0 : MSG_DONTWAIT;
    Repeat(size, [&](size_t done) {
      return recv(socket_, static_cast<char*>(data) + done, size - done, flags);
    });
  }
  static void Repeat(size_t size, auto call) {
    for (size_t done = 0; done < size;) {
      const ssize_t moved = call(done);
      MustCall(moved > 0 || (moved < 0 && errno == EAGAIN), "the bare socket");
      if (moved > 0) done += static_cast<size_t>(moved);
    }
  }

  int socket_;
  std::byte* const target_;
  std::vector<Word> piece_ = std::vector<Word>(16384);
};

// A copy, a sum of words, or a fetch-and-add, from one origin.
bool IsSimple(const Spec& spec) {
  if (spec.kind != "transfer" || spec.contended || spec.threads > 1) return false;
  if (spec.call == Call::kPut || spec.call == Call::kGet) {
    return spec.type == Type::kInt64 || (spec.layout == Scatter::kNone && spec.batch == 1);
  }
  const bool adds =
      spec.call == Call::kAccumulate ||
      (spec.call == Call::kGetAccumulate && spec.count == 1 && spec.layout == Scatter::kNone);
  return adds && spec.type == Type::kInt64 && spec.reduction == Reduction::kSum;
}

}  // namespace

std::unique_ptr<Measurement> MakeBareMemory(const OscWorld& world, const Spec& spec) {
  const bool plain =
      !spec.computes && !spec.fresh && !spec.alike && spec.layout != Scatter::kRagged;
  if (!IsSimple(spec) || !plain || spec.sync != Sync::kFlush) return nullptr;
  return std::make_unique<BareMemory>(world, spec);
}

std::unique_ptr<Measurement> MakeBareSocket(const OscWorld& world, const Spec& spec) {
  const bool round_trip = spec.sync == Sync::kFlush || spec.sync == Sync::kFlushAll ||
                          (spec.sync >= Sync::kLock && spec.sync <= Sync::kLockAll);
  if (!IsSimple(spec) || !round_trip || spec.layout != Scatter::kNone || spec.batch > 1) {
    return nullptr;
  }
  return std::make_unique<BareSocket>(world, spec);
}

}  // namespace osc::bench
