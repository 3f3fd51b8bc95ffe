// What two processes exchange before they share a connection.
//
// Each publishes a Card through the bootstrap. The one that dials sends a Hello with the listener's
// secret; the listener answers with the dialler's, or closes. No data flows before that, so a
// connection may be dropped and dialled again at no loss.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/tcp/endpoint.h"
#include "transport/transport.h"

namespace osc::transport::tcp {

// "osctcp" and the version. It also reads differently in the other byte order.
inline constexpr uint64_t kProtocol = 0x6f73'6374'6370'0001;

using Secret = std::array<uint64_t, 2>;

absl::StatusOr<Secret> NewSecret();

struct Card {
  static absl::StatusOr<Card> Parse(const std::string& bytes);
  std::string Serialize() const;

  Secret secret{};
  std::vector<Endpoint> endpoints;
};

struct Hello {
  // Takes the same time wherever the secrets differ.
  bool IsFor(PeerId self, const Secret& own_secret) const;

  uint64_t protocol = kProtocol;
  PeerId from = 0;
  PeerId to = 0;
  Secret secret_of_receiver{};
};

// Returns false, with errno set, if the connection has failed.
bool SendHello(int socket, const Hello& hello);

// Collects a Hello from a socket, and nothing after it.
class HelloReader {
 public:
  enum class State { kIncomplete, kComplete, kClosed };

  State Read(int socket);
  const Hello& hello() const { return hello_; }

 private:
  Hello hello_;
  size_t size_ = 0;
};

}  // namespace osc::transport::tcp
