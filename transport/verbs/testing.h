// A process that offers memory over verbs, and one that has attached it.
//
//   Target target(4096);
//   ASSERT_TRUE(target.region().Put(0, bytes).ok());
//   ASSERT_TRUE(target.Flush().ok());
//   EXPECT_EQ(target.Contents(), ...);
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <memory>
#include <span>
#include <string>

#include "transport/testing/node.h"

namespace osc::transport::verbs {

inline std::span<std::byte> Bytes(std::string& text) {
  return std::as_writable_bytes(std::span(text));
}

inline void OfferRegion(testing::Node& node, PeerIndex peer, const LocalRegion& region) {
  node.Send(peer, static_cast<char>(region.key().size()) + region.key());
}

inline std::unique_ptr<RemoteRegion> AttachOffered(testing::Node& node, PeerIndex peer) {
  const auto size = static_cast<size_t>(node.Take(peer, 1)[0]);
  return *node.transport().Attach(peer, node.Take(peer, size));
}

class Target {
 public:
  // The memory starts as zeros. The devices are for OSC_VERBS_DEVICES, which null leaves alone.
  explicit Target(size_t size, const char* its_devices = nullptr, const char* own_devices = nullptr)
      : size_(size),
        child_(VerbsOn(its_devices), [size](testing::Node& node) { Serve(node, size); }),
        node_(VerbsOn(own_devices), testing::kParentId),
        peer_(child_.Meet(node_)),
        region_(Attach()) {}

  testing::Child& process() { return child_; }
  testing::Node& node() { return node_; }
  PeerIndex peer() const { return peer_; }
  RemoteRegion& region() { return *region_; }

  // The same memory, registered anew each time.
  std::unique_ptr<RemoteRegion> Attach() {
    node_.Send(peer_, "k");
    return AttachOffered(node_, peer_);
  }

  // Ends the registration that the last Attach made.
  void Withdraw() {
    node_.Send(peer_, "w");
    node_.Take(peer_, 1);
  }

  // As the target's CPU sees them.
  std::string Contents() {
    node_.Send(peer_, "c");
    return node_.Take(peer_, size_);
  }

  absl::Status Flush() { return Flush(*region_); }
  absl::Status Flush(RemoteRegion& region) {
    absl::StatusOr<bool> flushed;
    node_.Await([&] { return (flushed = region.Flush()).value_or(true); });
    return flushed.status();
  }

 private:
  static std::string VerbsOn(const char* devices) {
    if (devices != nullptr) setenv("OSC_VERBS_DEVICES", devices, 1);
    return "verbs";
  }

  static void Serve(testing::Node& node, size_t size) {
    using testing::kParent;
    // Each range is longer than the last, so that it cannot share that one's registration.
    std::string memory(size + 64, '\0');
    std::vector<std::unique_ptr<LocalRegion>> exposed;
    for (std::string request; !(request = node.Take(kParent, 1)).empty();) {
      if (request == "k") {
        exposed.push_back(*node.transport().Expose(Bytes(memory).first(size + exposed.size())));
        OfferRegion(node, kParent, *exposed.back());
      } else if (request == "w") {
        exposed.pop_back();
        node.Send(kParent, "w");
      } else {
        node.Send(kParent, memory.substr(0, size));
      }
    }
  }

  size_t size_;
  testing::Child child_;
  testing::Node node_;
  PeerIndex peer_;
  std::unique_ptr<RemoteRegion> region_;
};

}  // namespace osc::transport::verbs
