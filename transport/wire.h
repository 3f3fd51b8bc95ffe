// Plain values in byte strings, in the host's byte order: a job's ranks share an architecture.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>

namespace osc::transport {

template <typename T>
std::byte* Store(std::byte* out, const T& value) {
  std::memcpy(out, &value, sizeof value);
  return out + sizeof value;
}

class Writer {
 public:
  template <typename T>
  Writer& Add(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  Writer& AddText(const std::string& text) {
    Add(static_cast<uint32_t>(text.size()));
    bytes_ += text;
    return *this;
  }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Reading past the end gives zeros and clears ok().
class Reader {
 public:
  explicit Reader(std::span<const std::byte> bytes) : rest_(bytes) {}
  explicit Reader(const std::string& bytes) : rest_(std::as_bytes(std::span(bytes))) {}

  template <typename T>
  T Take() {
    T value{};
    if (rest_.size() < sizeof value) [[unlikely]] {
      ok_ = false;
      return value;
    }
    std::memcpy(&value, rest_.data(), sizeof value);
    rest_ = rest_.subspan(sizeof value);
    return value;
  }
  std::string TakeText() {
    const size_t size = Take<uint32_t>();
    ok_ = ok_ && size <= rest_.size();
    return ok_ ? TakeChars(size) : std::string();
  }
  std::string TakeRest() { return TakeChars(rest_.size()); }

  std::span<const std::byte> rest() const { return rest_; }
  bool ok() const { return ok_; }

 private:
  std::string TakeChars(size_t size) {
    std::string text(reinterpret_cast<const char*>(rest_.data()), size);
    rest_ = rest_.subspan(size);
    return text;
  }

  std::span<const std::byte> rest_;
  bool ok_ = true;
};

}  // namespace osc::transport
