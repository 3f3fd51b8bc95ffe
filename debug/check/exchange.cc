#include "debug/check/exchange.h"

#include <algorithm>
#include <bit>

namespace osc::debug {
namespace {

using transport::Reader;
using transport::Writer;

enum class Message : uint8_t { kRelease, kQuestion, kAnswer, kSignal, kReport };

// Bounds what a target that falls behind leaves queued here.
constexpr size_t kMaxUnconfirmedBytes = size_t{1} << 20;

}  // namespace

Slots CellSlots(const Span& span) {
  constexpr uint64_t kCell = 8;
  constexpr uint64_t kLongSpan = 64;
  if (span.end - span.begin > kLongSpan) return kCellSlots;
  Slots slots = 0;
  for (uint64_t cell = span.begin / kCell; cell <= (span.end - 1) / kCell; ++cell) {
    slots |= Slots{1} << cell % kCellSlotCount;
    if (slots == kCellSlots) break;
  }
  return slots;
}

Exchange::Exchange(Channel& channel, size_t offset, Reviewer reviewer)
    : channel_(channel), port_(channel.port()), offset_(offset), reviewer_(std::move(reviewer)) {
  channel.Listen(Topic::kCheck, *this);
}

std::atomic<uint64_t>* Exchange::SlotAt(int rank, int slot) const {
  return reinterpret_cast<std::atomic<uint64_t>*>(port_.member(rank).control + offset_) +
         static_cast<size_t>(slot) * HandCount();
}

void Exchange::Store(int rank, Slots slots, const Times& times) {
  for (; slots != 0; slots &= slots - 1) {
    std::atomic<uint64_t>* word = SlotAt(rank, std::countr_zero(slots));
    for (const uint64_t time : times) {
      for (uint64_t held = word->load(); held < time && !word->compare_exchange_weak(held, time);) {
      }
      ++word;
    }
  }
}

Times Exchange::Load(int rank, Slots slots) const {
  Times times(HandCount());
  for (; slots != 0; slots &= slots - 1) {
    const std::atomic<uint64_t>* word = SlotAt(rank, std::countr_zero(slots));
    for (uint64_t& time : times) time = std::max(time, (word++)->load());
  }
  return times;
}

void Exchange::Release(int rank, Slots slots, const Times& times, bool confirm) {
  if (port_.member(rank).control != nullptr) return Store(rank, slots, times);
  Writer message;
  AddTimes(message.Add(Message::kRelease).Add(slots), times);
  Tell(rank, message);
  if (confirm) Ask(rank, 0);
}

void Exchange::Acquire(int rank, Slots slots) {
  if (port_.member(rank).control != nullptr) return Merge(Load(rank, slots));
  Ask(rank, slots);
}

void Exchange::Tell(int rank, const Writer& message) {
  channel_.Send(rank, Topic::kCheck, message);
  if ((peers_[rank].unconfirmed_bytes += message.bytes().size()) > kMaxUnconfirmedBytes)
    Ask(rank, 0);
}

void Exchange::Ask(int rank, Slots slots) {
  Peer& peer = peers_[rank];
  peer.unconfirmed_bytes = 0;
  const uint64_t question = ++peer.asked;
  channel_.Send(rank, Topic::kCheck, Writer().Add(Message::kQuestion).Add(slots));
  Await(rank, [&] { return peer.answered >= question; });
}

void Exchange::Await(int rank, absl::FunctionRef<bool()> done) {
  port_.engine().Wait(done, [&](bool probe) { return port_.Health(rank, probe); }).IgnoreError();
}

void Exchange::Send(int rank, Signal signal, const std::string& note) {
  Writer message;
  AddTimes(message.Add(Message::kSignal).Add(signal).AddText(note), *Now());
  channel_.Send(rank, Topic::kCheck, message);
  port_.engine().PushAll();
  // The program may go on to compute, or to exit.
  if (transport::Route* const route = port_.FindRoute(rank);
      route != nullptr && rank != port_.rank()) {
    route->Await(route->SentTicket()).IgnoreError();
  }
}

const Exchange::Heard* Exchange::Receive(int rank, Signal signal, bool wait) {
  Line& line = lines_[{rank, signal}];
  const uint64_t wanted = ++line.received;
  const auto arrived = [&] { return line.heard.count >= wanted; };
  if (wait) {
    Await(rank, arrived);
  } else if (!arrived()) {
    Ask(rank, 0);
  }
  return arrived() ? &line.heard : nullptr;
}

// By dissemination, as the fence's own barrier. A peer can be one meeting ahead.
std::string Exchange::Meet(uint8_t mine) {
  const Signal signal = ++meetings_ % 2 == 0 ? Signal::kEvenRound : Signal::kOddRound;
  const int size = port_.size();
  std::string all(static_cast<size_t>(size), '\0');
  all[static_cast<size_t>(port_.rank())] = static_cast<char>(mine);
  for (int distance = 1; distance < size; distance *= 2) {
    Send((port_.rank() + distance) % size, signal, all);
    const Heard* const heard =
        Receive((port_.rank() - distance + size) % size, signal, /*wait=*/true);
    if (heard == nullptr || heard->note.size() != all.size()) continue;
    Merge(heard->times);
    std::ranges::transform(all, heard->note, all.begin(), std::bit_or<char>());
  }
  return all;
}

Writer Exchange::StartReport() { return Writer().Add(Message::kReport); }

void Exchange::Report(int rank, const Writer& report) { Tell(rank, report); }

void Exchange::Settle() {
  for (const auto& [rank, peer] : peers_) {
    if (peer.unconfirmed_bytes != 0) Ask(rank, 0);
  }
}

bool Exchange::Hear(int sender, Reader& message) {
  switch (message.Take<Message>()) {
    case Message::kRelease: {
      const auto slots = message.Take<Slots>();
      Store(port_.rank(), slots, TakeTimes(message));
      break;
    }
    case Message::kQuestion: {
      Writer answer;
      AddTimes(answer.Add(Message::kAnswer), Load(port_.rank(), message.Take<Slots>()));
      channel_.Send(sender, Topic::kCheck, answer);
      break;
    }
    case Message::kAnswer:
      Merge(TakeTimes(message));
      ++peers_[sender].answered;
      break;
    case Message::kSignal: {
      Heard& heard = lines_[{sender, message.Take<Signal>()}].heard;
      heard.note = message.TakeText();
      heard.times = TakeTimes(message);
      ++heard.count;
      break;
    }
    case Message::kReport:
      return reviewer_(sender, message);
    default:
      return false;
  }
  return message.ok();
}

}  // namespace osc::debug
