#include "transport/bootstrap/oscrun_protocol.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>

namespace osc::oscrun_protocol {

std::string SocketName(int fd) {
  struct stat info{};
  if (fstat(fd, &info) != 0) return "";
  return std::to_string(fd) + ":" + std::to_string(info.st_ino);
}

std::string Frame(std::string_view bytes) {
  const uint64_t size = bytes.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size).append(bytes);
}

std::optional<std::string> TakeFrame(std::string& stream) {
  uint64_t size = 0;
  if (stream.size() < sizeof size) return std::nullopt;
  std::memcpy(&size, stream.data(), sizeof size);
  if (stream.size() - sizeof size < size) return std::nullopt;
  std::string bytes = stream.substr(sizeof size, size);
  stream.erase(0, sizeof size + size);
  return bytes;
}

bool ReadSome(int fd, std::string& stream) {
  std::array<char, 16384> buffer;
  const ssize_t size = read(fd, buffer.data(), buffer.size());
  if (size < 0) return errno == EINTR || errno == EAGAIN;
  stream.append(buffer.data(), static_cast<size_t>(size));
  return size > 0;
}

bool WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t size = send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (size < 0 && errno == ENOTSOCK) size = write(fd, bytes.data(), bytes.size());
    if (size >= 0) {
      bytes.remove_prefix(static_cast<size_t>(size));
    } else if (errno == EAGAIN) {
      pollfd room{.fd = fd, .events = POLLOUT, .revents = 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace osc::oscrun_protocol
