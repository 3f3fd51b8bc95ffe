#include "transport/tcp/handshake.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <type_traits>

#include "transport/error.h"

namespace osc::transport::tcp {
namespace {

struct CardHeader {
  uint64_t protocol;
  Secret secret;
};

template <typename T>
void Append(std::string& bytes, const T& value) {
  static_assert(std::has_unique_object_representations_v<T>);
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

absl::StatusOr<Secret> NewSecret() {
  Secret secret;
  if (getentropy(secret.data(), sizeof secret) != 0) return SystemError("getentropy");
  return secret;
}

absl::StatusOr<Card> Card::Parse(const std::string& bytes) {
  CardHeader header{};
  if (bytes.size() >= sizeof header) std::memcpy(&header, bytes.data(), sizeof header);
  if (header.protocol != kProtocol || (bytes.size() - sizeof header) % sizeof(Endpoint) != 0) {
    return Error(ErrorClass::kOther, "the peer speaks another version of osc's TCP protocol");
  }
  Card card{.secret = header.secret, .endpoints = {}};
  for (size_t at = sizeof header; at < bytes.size(); at += sizeof(Endpoint)) {
    std::memcpy(&card.endpoints.emplace_back(), &bytes[at], sizeof(Endpoint));
  }
  return card;
}

std::string Card::Serialize() const {
  std::string bytes;
  Append(bytes, CardHeader{kProtocol, secret});
  for (const Endpoint& endpoint : endpoints) Append(bytes, endpoint);
  return bytes;
}

bool Hello::IsFor(PeerId self, const Secret& own_secret) const {
  return ((protocol ^ kProtocol) | (to ^ self) | (secret_of_receiver[0] ^ own_secret[0]) |
          (secret_of_receiver[1] ^ own_secret[1])) == 0;
}

bool SendHello(int socket, const Hello& hello) {
  // A new socket always has room for it.
  return TEMP_FAILURE_RETRY(send(socket, &hello, sizeof hello, MSG_NOSIGNAL)) == sizeof hello;
}

HelloReader::State HelloReader::Read(int socket) {
  const ssize_t size = TEMP_FAILURE_RETRY(
      recv(socket, reinterpret_cast<char*>(&hello_) + size_, sizeof hello_ - size_, 0));
  if (size <= 0) return size < 0 && errno == EAGAIN ? State::kIncomplete : State::kClosed;
  size_ += static_cast<size_t>(size);
  return size_ == sizeof hello_ ? State::kComplete : State::kIncomplete;
}

}  // namespace osc::transport::tcp
