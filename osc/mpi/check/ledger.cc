#include "osc/mpi/check/ledger.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <span>

#include "osc/mpi/check/follow.h"

namespace osc::mpi {
namespace {

using WorldRanks = std::shared_ptr<const std::vector<int>>;

// A notice's words.
enum Word : size_t { kTag, kComm, kClock };
// A notice is sent first, so only one that was never sent takes this long.
constexpr std::chrono::seconds kNoticeTime(10);

WorldRanks Translate(MPI_Comm comm) {
  int is_inter = 0;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Group world = MPI_GROUP_NULL;
  PMPI_Comm_test_inter(comm, &is_inter);
  is_inter != 0 ? PMPI_Comm_remote_group(comm, &group) : PMPI_Comm_group(comm, &group);
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  int size = 0;
  PMPI_Group_size(group, &size);
  std::vector<int> ranks(static_cast<size_t>(size));
  std::iota(ranks.begin(), ranks.end(), 0);
  auto in_world = std::make_shared<std::vector<int>>(ranks.size());
  PMPI_Group_translate_ranks(group, size, ranks.data(), world, in_world->data());
  PMPI_Group_free(&group);
  PMPI_Group_free(&world);
  return in_world;
}

}  // namespace

Ledger& ledger() {
  static auto& only = *new Ledger;
  return only;
}

void Ledger::Open() {
  OSC_UNFOLLOWED(PMPI_Comm_dup)(MPI_COMM_WORLD, &notices_);
  const auto forget = [](MPI_Comm /*comm*/, int /*keyval*/, void* ranks, void* /*extra*/) -> int {
    delete static_cast<WorldRanks*>(ranks);
    return MPI_SUCCESS;
  };
  PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &keyval_, nullptr);
  int threading = MPI_THREAD_SINGLE;
  PMPI_Query_thread(&threading);
  in_order_ = threading != MPI_THREAD_MULTIPLE;
}

void Ledger::Close() {
  OSC_UNFOLLOWED(PMPI_Barrier)(notices_);
  const std::lock_guard lock(mutex_);
  Collect(MPI_ANY_SOURCE);
  for (Notice& notice : sending_) OSC_UNFOLLOWED(PMPI_Request_free)(&notice.request);
}

Address Ledger::AddressOf(MPI_Comm comm, int rank, int tag) {
  static const auto& none = *new WorldRanks(std::make_shared<std::vector<int>>());
  if (comm == MPI_COMM_NULL || rank == MPI_PROC_NULL) return {none, 0, rank, tag};
  const std::lock_guard lock(mutex_);
  WorldRanks* ranks = nullptr;
  int found = 0;
  PMPI_Comm_get_attr(comm, keyval_, &ranks, &found);
  if (found == 0) PMPI_Comm_set_attr(comm, keyval_, ranks = new WorldRanks(Translate(comm)));
  return {*ranks, BitsOf(comm), rank, tag};
}

void Ledger::Send(const Address& to) {
  const std::lock_guard lock(mutex_);
  Post(to);
}

void Ledger::Post(const Address& to) {
  if (to.InWorld(to.rank) < 0) return;
  for (int done = 1; done != 0 && !sending_.empty();) {
    OSC_UNFOLLOWED(PMPI_Test)(&sending_.front().request, &done, MPI_STATUS_IGNORE);
    if (done != 0) sending_.pop_front();
  }
  Notice& notice = sending_.emplace_back();
  notice.words = *debug::Now();
  notice.words.insert(notice.words.begin(), {static_cast<uint64_t>(to.tag), to.comm});
  OSC_UNFOLLOWED(PMPI_Isend)
  (notice.words.data(), static_cast<int>(notice.words.size()), MPI_UINT64_T, to.InWorld(to.rank), 0,
   notices_, &notice.request);
}

// A probe may answer before it polls, so it takes two to show that nothing is there.
void Ledger::Collect(int source) {
  for (int misses = 0; misses < 2;) {
    int found = 0;
    MPI_Status status;
    OSC_UNFOLLOWED(PMPI_Iprobe)(source, 0, notices_, &found, &status);
    misses = found != 0 ? 0 : misses + 1;
    if (found == 0) continue;
    std::vector<uint64_t> words(kClock + debug::HandCount());
    OSC_UNFOLLOWED(PMPI_Recv)
    (words.data(), static_cast<int>(words.size()), MPI_UINT64_T, status.MPI_SOURCE, 0, notices_,
     MPI_STATUS_IGNORE);
    Queue& queue = queues_[{status.MPI_SOURCE, static_cast<int>(words[kTag])}];
    if (!queue.notices.empty() && queue.notices.back()[kComm] != words[kComm]) queue.mixed = true;
    queue.notices.push_back(std::move(words));
  }
}

bool Ledger::MayBeOvertaken(int source, int tag, uint64_t posted) const {
  return std::ranges::any_of(tracked_, [&](const auto& entry) {
    const Address& other = entry.second.address;
    return entry.second.posted != 0 && entry.second.posted < posted &&
           (other.tag == MPI_ANY_TAG || other.tag == tag) &&
           (other.rank == MPI_ANY_SOURCE || other.InWorld(other.rank) == source);
  });
}

void Ledger::Match(std::unique_lock<std::mutex>& lock, const Address& from,
                   const MPI_Status& status, uint64_t posted, bool take) {
  const std::pair key(from.InWorld(status.MPI_SOURCE), status.MPI_TAG);
  if (key.first < 0) return;
  const auto deadline = std::chrono::steady_clock::now() + kNoticeTime;
  for (Collect(key.first); !queues_.contains(key); Collect(key.first)) {
    if (missed_one_) return;
    if (std::chrono::steady_clock::now() > deadline) {
      missed_one_ = true;
      return Print("rank " + std::to_string(key.first) +
                   " sent a message by a call that OSC_CHECK does not follow; races may be false");
    }
    lock.unlock();
    sched_yield();
    lock.lock();
  }
  Queue& queue = queues_[key];
  const bool exact = in_order_ && !queue.mixed && !MayBeOvertaken(key.first, key.second, posted);
  debug::Merge(std::span(exact ? queue.notices.front() : queue.notices.back()).subspan(kClock));
  if (take) queue.notices.pop_front();
  if (queue.notices.empty()) queues_.erase(key);
}

void Ledger::Receive(const Address& from, const MPI_Status& status, bool take) {
  std::unique_lock lock(mutex_);
  Match(lock, from, status, UINT64_MAX, take);
}

void Ledger::Track(MPI_Request request, Kind kind, Address address) {
  // The host may give all such requests one handle.
  if (address.rank == MPI_PROC_NULL) return;
  const std::lock_guard lock(mutex_);
  const uint64_t number = numbers_[request] = ++last_number_;
  tracked_[number] = {request, kind, std::move(address), kind == Kind::kReceive ? number : 0};
}

void Ledger::Track(MPI_Request request, std::unique_ptr<Companion> companion) {
  const std::lock_guard lock(mutex_);
  tracked_[numbers_[request] = ++last_number_] = {.handle = request,
                                                  .companion = std::move(companion)};
}

void Ledger::Start(MPI_Request request) {
  const std::lock_guard lock(mutex_);
  const auto number = numbers_.find(request);
  if (number == numbers_.end()) return;
  Tracked& tracked = tracked_[number->second];
  if (tracked.kind == Kind::kPersistentSend) return Post(tracked.address);
  tracked.posted = ++last_number_;
}

uint64_t Ledger::Find(MPI_Request request) {
  const std::lock_guard lock(mutex_);
  const auto number = numbers_.find(request);
  return number == numbers_.end() ? 0 : number->second;
}

void Ledger::Erase(uint64_t number) {
  const auto current = numbers_.find(tracked_.extract(number).mapped().handle);
  if (current != numbers_.end() && current->second == number) numbers_.erase(current);
}

void Ledger::Complete(uint64_t number, const MPI_Status& status, bool take) {
  std::unique_lock lock(mutex_);
  const auto found = tracked_.find(number);
  if (found == tracked_.end()) return;
  Tracked& tracked = found->second;
  if (const std::unique_ptr<Companion> companion = std::move(tracked.companion)) {
    Erase(number);
    lock.unlock();
    OSC_UNFOLLOWED(PMPI_Wait)(&companion->request, MPI_STATUS_IGNORE);
    return debug::Merge(companion->merged);
  }
  if (tracked.posted == 0) return;
  int cancelled = 0;
  PMPI_Test_cancelled(&status, &cancelled);
  if (cancelled == 0) Match(lock, tracked.address, status, tracked.posted, take);
  if (!take) return;
  tracked.posted = 0;
  if (tracked.kind == Kind::kReceive) Erase(number);
}

void Ledger::Free(MPI_Request request) {
  const std::lock_guard lock(mutex_);
  const auto number = numbers_.find(request);
  if (number == numbers_.end() || tracked_[number->second].companion != nullptr) return;
  // Its message's notice will stay in the queue.
  if (tracked_[number->second].posted != 0) in_order_ = false;
  Erase(number->second);
}

}  // namespace osc::mpi
