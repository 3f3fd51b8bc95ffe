// The target's side of a series: one record with many contiguous requests of one kind and size.
//
//   if (const auto series = Series::Read(server, record, body, /*carries_data=*/true)) {
//     series->Serve(port, server, [&](std::byte* target, const std::byte* data, std::byte* reply)
//     {});
//   }
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "transport/port.h"
#include "transport/record.h"
#include "transport/server.h"
#include "transport/wire.h"

namespace osc::transport {

class Series {
 public:
  // Empty if the record is malformed, and then the link has been dropped.
  static std::optional<Series> Read(Server& server, const Record& record,
                                    std::span<const std::byte> body, bool carries_data) {
    Reader reader(body);
    Series series;
    series.record_ = record;
    series.item_size_ = reader.Take<uint32_t>();
    series.stride_ = sizeof(uint64_t) + (carries_data ? series.item_size_ : 0);
    series.entries_ = reader.rest().data();
    series.count_ = reader.rest().size() / series.stride_;
    const size_t moved = series.count_ * series.item_size_;
    if (moved != 0 && moved <= kPieceSize &&
        series.count_ * series.stride_ == reader.rest().size()) {
      return series;
    }
    server.Reject("a malformed series");
    return std::nullopt;
  }

  size_t count() const { return count_; }
  size_t item_size() const { return item_size_; }
  uint64_t offset(size_t i) const {
    return Reader({entries_ + i * stride_, sizeof(uint64_t)}).Take<uint64_t>();
  }

  // Refuses the requests that are out of range and applies the others, in order. Neighbours share
  // a reply, which is null unless the record asks for one.
  template <typename Apply>
  [[gnu::always_inline]] void Serve(Port& port, Server& server, Apply apply) const {
    const Series self = *this;
    const Pattern item = Pattern::Bytes(self.item_size_);
    const bool fetches = (record_.flags & kFetch) != 0;
    std::byte* const base = port.local_base();
    for (size_t i = 0; i < self.count_; ++i) {
      size_t end = i;
      while (end < self.count_ && port.Covers(port.rank(), self.offset(end), item)) ++end;
      std::byte* reply = fetches && end != i ? server.Reply((end - i) * item.size) : nullptr;
      for (; i < end; ++i) {
        apply(Displace(base, self.offset(i)), self.entries_ + i * self.stride_ + sizeof(uint64_t),
              reply);
        if (fetches) reply += item.size;
      }
      if (i < self.count_) server.Refuse(record_, {self.offset(i), item});
    }
  }

 private:
  Record record_ = {};
  size_t item_size_ = 0;
  size_t stride_ = 0;
  size_t count_ = 0;
  const std::byte* entries_ = nullptr;
};

}  // namespace osc::transport
