// The testee in plain MPI. osc reaches it only as a preloaded drop-in.
#include <dlfcn.h>
#include <mpi.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "conformance/model/elements.h"
#include "conformance/testee/backend.h"
#include "conformance/testee/job_files.h"
#include "conformance/testee/serve.h"
#include "osc/mpi/mpix.h"

// One of the drop-in's extensions, or null without it.
#define EXTENSION(name) reinterpret_cast<decltype(&MPIX_##name)>(dlsym(RTLD_DEFAULT, "MPIX_" #name))

namespace osc::conformance {
namespace {

Outcome Check(int code) {
  if (code == MPI_SUCCESS) return {};
  // In the order of ErrorClass. Not every MPI has a class for an aborted process.
  constexpr auto kClasses = std::to_array<int>(
      {MPI_SUCCESS,        MPI_ERR_ARG,       MPI_ERR_ASSERT,     MPI_ERR_BASE,
       MPI_ERR_BUFFER,     MPI_ERR_COUNT,     MPI_ERR_DISP,       MPI_ERR_GROUP,
       MPI_ERR_INFO_VALUE, MPI_ERR_LOCKTYPE,  MPI_ERR_NO_MEM,     MPI_ERR_OP,
       MPI_ERR_OTHER,      MPI_SUCCESS,       MPI_ERR_RANK,       MPI_ERR_RMA_ATTACH,
       MPI_ERR_RMA_FLAVOR, MPI_ERR_RMA_RANGE, MPI_ERR_RMA_SHARED, MPI_ERR_RMA_SYNC,
       MPI_ERR_SIZE,       MPI_ERR_TYPE,      MPI_ERR_WIN});
  int error_class = 0, length = 0;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  MPI_Error_class(code, &error_class);
  MPI_Error_string(code, text.data(), &length);
  Outcome outcome = {ERR_OTHER, text.data()};
  for (size_t i = 1; i < kClasses.size(); ++i) {
    if (kClasses[i] == error_class && error_class != MPI_SUCCESS)
      outcome.error = static_cast<ErrorClass>(i);
  }
  return outcome;
}

MPI_Datatype ToMpi(Type type) {
  static const auto kTypes = std::to_array<MPI_Datatype>({MPI_BYTE,
                                                          MPI_C_BOOL,
                                                          MPI_INT8_T,
                                                          MPI_UINT8_T,
                                                          MPI_INT16_T,
                                                          MPI_UINT16_T,
                                                          MPI_INT32_T,
                                                          MPI_UINT32_T,
                                                          MPI_INT64_T,
                                                          MPI_UINT64_T,
                                                          MPI_DATATYPE_NULL,
                                                          MPI_DATATYPE_NULL,
                                                          MPI_FLOAT,
                                                          MPI_DOUBLE,
                                                          MPI_LONG_DOUBLE,
                                                          MPI_C_FLOAT_COMPLEX,
                                                          MPI_C_DOUBLE_COMPLEX,
                                                          MPI_C_LONG_DOUBLE_COMPLEX,
                                                          MPI_SHORT_INT,
                                                          MPI_2INT,
                                                          MPI_LONG_INT,
                                                          MPI_FLOAT_INT,
                                                          MPI_DOUBLE_INT,
                                                          MPI_LONG_DOUBLE_INT,
                                                          MPI_2REAL,
                                                          MPI_2DOUBLE_PRECISION});
  return kTypes[static_cast<size_t>(type - Type_MIN)];
}

MPI_Op ToMpi(Operator op) {
  static const auto kOps = std::to_array<MPI_Op>({MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_LAND,
                                                  MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR,
                                                  MPI_MINLOC, MPI_MAXLOC, MPI_REPLACE, MPI_NO_OP});
  return kOps[static_cast<size_t>(op - Operator_MIN)];
}

int ToMpi(const std::vector<Assertion>& assertions) {
  constexpr auto kBits = std::to_array<int>({0, MPI_MODE_NOCHECK, MPI_MODE_NOSTORE, MPI_MODE_NOPUT,
                                             MPI_MODE_NOPRECEDE, MPI_MODE_NOSUCCEED, 0});
  int bits = 0;
  for (const Assertion assertion : assertions)
    bits |= kBits[static_cast<size_t>(assertion - Assertion_MIN)];
  return bits;
}

// A committed type and its count.
class Typed {
 public:
  Typed(Type element, const Datatype& datatype)
      : type_(ToMpi(element)), count_(static_cast<int>(datatype.repetitions)) {
    const MPI_Aint size = SizeOf(element);
    for (const Constructor& constructor : datatype.constructors) {
      MPI_Datatype inner = type_;
      if (constructor.kind == Constructor::kVector) {
        MPI_Type_create_hvector(static_cast<int>(constructor.count),
                                static_cast<int>(constructor.block), constructor.stride * size,
                                inner, &type_);
      } else if (constructor.kind == Constructor::kResized) {
        MPI_Type_create_resized(inner, 0, constructor.stride * size, &type_);
      } else {
        std::vector<int> lengths;
        std::vector<MPI_Aint> offsets;
        for (const Constructor::Run& run : constructor.runs) {
          lengths.push_back(static_cast<int>(run.length));
          offsets.push_back(run.offset * size);
        }
        MPI_Type_create_hindexed(static_cast<int>(lengths.size()), lengths.data(), offsets.data(),
                                 inner, &type_);
      }
      if (std::exchange(derived_, true)) MPI_Type_free(&inner);
    }
    if (derived_) MPI_Type_commit(&type_);
  }
  Typed(const Typed&) = delete;
  Typed& operator=(const Typed&) = delete;
  ~Typed() {
    if (derived_) MPI_Type_free(&type_);
  }

  MPI_Datatype type() const { return type_; }
  int count() const { return count_; }

 private:
  MPI_Datatype type_;
  int count_;
  bool derived_ = false;
};

struct MpiRequest : BackendRequest {
  // NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): the window started it.
  Outcome Wait() override { return Check(MPI_Wait(&handle, MPI_STATUS_IGNORE)); }
  Outcome Test(bool& done) override {
    int flag = 0;
    const int code = MPI_Test(&handle, &flag, MPI_STATUS_IGNORE);
    done = flag != 0;
    return Check(code);
  }

  MPI_Request handle = MPI_REQUEST_NULL;
};

class MpiWindow : public BackendWindow {
 public:
  MpiWindow(MPI_Win handle, void* allocated, RankMap map)
      : handle_(handle), allocated_(allocated), map_(map) {
    MPI_Win_set_errhandler(handle_, MPI_ERRORS_RETURN);
  }

  Outcome Start(const Transfer& transfer, std::unique_ptr<BackendRequest>& request) override {
    auto started = std::make_unique<MpiRequest>();
    const int code = Issue(transfer, &started->handle);
    if (HasRequest(transfer.call)) request = std::move(started);
    return Check(code);
  }

  Outcome Synchronize(const Action& action, bool& done) override {
    const int assertions = ToMpi(action.assertions), target = map_(action.target);
    switch (action.call) {
      case FENCE:
        return Check(MPI_Win_fence(assertions, handle_));
      case POST:
        return WithGroup(MPI_Win_post, action);
      case START:
        return WithGroup(MPI_Win_start, action);
      case COMPLETE:
        return Check(MPI_Win_complete(handle_));
      case WAIT:
        return Check(MPI_Win_wait(handle_));
      case TEST: {
        int flag = 0;
        const int code = MPI_Win_test(handle_, &flag);
        done = flag != 0;
        return Check(code);
      }
      case LOCK:
        return Check(MPI_Win_lock(action.exclusive ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target,
                                  assertions, handle_));
      case UNLOCK:
        return Check(MPI_Win_unlock(target, handle_));
      case LOCK_ALL:
        return Check(MPI_Win_lock_all(assertions, handle_));
      case UNLOCK_ALL:
        return Check(MPI_Win_unlock_all(handle_));
      case FLUSH:
        return Check(MPI_Win_flush(target, handle_));
      case FLUSH_ALL:
        return Check(MPI_Win_flush_all(handle_));
      case FLUSH_LOCAL:
        return Check(MPI_Win_flush_local(target, handle_));
      case FLUSH_LOCAL_ALL:
        return Check(MPI_Win_flush_local_all(handle_));
      case SYNC:
        return Check(MPI_Win_sync(handle_));
      default:
        return Extend(action, done);
    }
  }

  Outcome WaitUntil(const Transfer& cell) override {
    return Check(EXTENSION(Win_wait_until)(handle_, cell.displacement, ToMpi(cell.type),
                                           MPIX_CMP_EQ, cell.origin));
  }

  Outcome Attach(Segment segment) override {
    return Check(MPI_Win_attach(handle_, segment.base, segment.bytes));
  }
  Outcome Detach(char* base) override { return Check(MPI_Win_detach(handle_, base)); }

  Outcome Query(int rank, Segment& segment) override {
    MPI_Aint bytes = 0;
    int unit = 0;
    const int code = MPI_Win_shared_query(handle_, map_(rank), &bytes, &unit, &segment.base);
    segment.bytes = bytes;
    return Check(code);
  }

  Outcome Free() override {
    const int code = MPI_Win_free(&handle_);
    return Check(code == MPI_SUCCESS && allocated_ != nullptr ? MPI_Free_mem(allocated_) : code);
  }

 private:
  Outcome Extend(const Action& action, bool& done) {
    if (action.call == FLUSH_THREAD)
      return Check(EXTENSION(Win_flush_thread)(map_(action.target), handle_));
    if (action.call == FLUSH_THREAD_ALL) return Check(EXTENSION(Win_flush_thread_all)(handle_));
    const int counter = *action.counter;
    if (action.call == WAIT_COUNTER)
      return Check(EXTENSION(Win_wait_notify)(handle_, counter, action.count));
    if (action.call == TEST_COUNTER) {
      int flag = 0;
      const int code = EXTENSION(Win_test_notify)(handle_, counter, action.count, &flag);
      done = flag != 0;
      return Check(code);
    }
    MPI_Count held = 0;
    const int code = EXTENSION(Win_reset_notify_value)(handle_, counter, &held);
    return CheckReset(action, Check(code), held);
  }

  int Issue(const Transfer& t, MPI_Request* request) {
    const Typed here(t.type, t.local), there(t.type, t.remote);
    const int rank = map_(t.target), n = here.count(), m = there.count();
    MPI_Datatype local = here.type(), remote = there.type();
    MPI_Op op = ToMpi(t.op);
    const MPI_Aint at = t.displacement;
    // With NO_OP the origin's arguments must be ignored.
    const int sent = t.origin == nullptr ? 0 : n;
    MPI_Datatype sent_type = t.origin == nullptr ? MPI_DATATYPE_NULL : local;
    if (t.counter) {
      return t.call == PUT   ? EXTENSION(Put_notify)(t.origin, n, local, rank, at, m, remote,
                                                     *t.counter, handle_)
             : t.call == GET ? EXTENSION(Get_notify)(t.result, n, local, rank, at, m, remote,
                                                     *t.counter, handle_)
             : t.call == ACCUMULATE
                 ? EXTENSION(Accumulate_notify)(t.origin, n, local, rank, at, m, remote, op,
                                                *t.counter, handle_)
                 : EXTENSION(Get_accumulate_notify)(t.origin, sent, sent_type, t.result, n, local,
                                                    rank, at, m, remote, op, *t.counter, handle_);
    }
    switch (t.call) {
      case PUT:
        return MPI_Put(t.origin, n, local, rank, at, m, remote, handle_);
      case RPUT:
        return MPI_Rput(t.origin, n, local, rank, at, m, remote, handle_, request);
      case GET:
        return MPI_Get(t.result, n, local, rank, at, m, remote, handle_);
      case RGET:
        return MPI_Rget(t.result, n, local, rank, at, m, remote, handle_, request);
      case ACCUMULATE:
        return MPI_Accumulate(t.origin, n, local, rank, at, m, remote, op, handle_);
      case RACCUMULATE:
        return MPI_Raccumulate(t.origin, n, local, rank, at, m, remote, op, handle_, request);
      case GET_ACCUMULATE:
        return MPI_Get_accumulate(t.origin, sent, sent_type, t.result, n, local, rank, at, m,
                                  remote, op, handle_);
      case RGET_ACCUMULATE:
        return MPI_Rget_accumulate(t.origin, sent, sent_type, t.result, n, local, rank, at, m,
                                   remote, op, handle_, request);
      case FETCH_AND_OP:
        return MPI_Fetch_and_op(t.origin, t.result, local, rank, at, op, handle_);
      default:
        return MPI_Compare_and_swap(t.origin, t.compare, t.result, local, rank, at, handle_);
    }
  }

  // The group is freed in mid-epoch, which is legal.
  Outcome WithGroup(int (*call)(MPI_Group, int, MPI_Win), const Action& action) {
    MPI_Group world = MPI_GROUP_NULL, group = MPI_GROUP_EMPTY;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    if (!action.peers.empty())
      MPI_Group_incl(world, static_cast<int>(action.peers.size()), action.peers.data(), &group);
    const int code = call(group, ToMpi(action.assertions), handle_);
    if (!action.peers.empty()) MPI_Group_free(&group);
    MPI_Group_free(&world);
    return Check(code);
  }

  MPI_Win handle_;
  void* allocated_;
  RankMap map_;
};

class MpiBackend : public Backend {
 public:
  explicit MpiBackend(int thread_level) : thread_level_(thread_level) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    if (const char* hosts = std::getenv(kHostsVariable)) {
      setenv("OSC_HOST", std::to_string(rank_ * std::atoi(hosts) / size_).c_str(), 1);
    }
  }

  int rank() const override { return rank_; }
  Outcome Barrier() override { return Check(MPI_Barrier(MPI_COMM_WORLD)); }

  Outcome AllGather(int64_t mine, std::vector<int64_t>& all) override {
    all.resize(static_cast<size_t>(size_));
    return Check(MPI_Allgather(&mine, 1, MPI_INT64_T, all.data(), 1, MPI_INT64_T, MPI_COMM_WORLD));
  }

  std::string ExportOrder() override {
    std::string token(16 * static_cast<size_t>(size_), '\0');
    int size = 0;
    if (const auto call = EXTENSION(Order_export))
      call(token.data(), static_cast<int>(token.size()), &size);
    return token.substr(0, static_cast<size_t>(size));
  }
  Outcome ImportOrder(const std::string& token) override {
    return token.empty()
               ? Outcome()
               : Check(EXTENSION(Order_import)(token.data(), static_cast<int>(token.size())));
  }

  Outcome Create(const WindowPlan& plan, int unit, Segment& memory,
                 std::unique_ptr<BackendWindow>& window) override {
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    for (const Window::Hint& hint : plan.description->hints())
      MPI_Info_set(info, hint.key().c_str(), hint.value().c_str());
    const RankMap map = {size_, plan.description->backwards(), MPI_PROC_NULL};
    MPI_Comm comm = MPI_COMM_WORLD;
    if (map.backwards) MPI_Comm_split(MPI_COMM_WORLD, 0, map(rank_), &comm);
    MPI_Win handle = MPI_WIN_NULL;
    int code = plan.flavour == Flavour::ALLOC_MEM ? MPI_Alloc_mem(memory.bytes, info, &memory.base)
                                                  : MPI_SUCCESS;
    if (plan.flavour == Flavour::ALLOCATE) {
      code = MPI_Win_allocate(memory.bytes, unit, info, comm, &memory.base, &handle);
    } else if (plan.flavour == Flavour::SHARED) {
      code = MPI_Win_allocate_shared(memory.bytes, unit, info, comm, &memory.base, &handle);
    } else if (plan.flavour == Flavour::DYNAMIC) {
      code = MPI_Win_create_dynamic(info, comm, &handle);
    } else if (code == MPI_SUCCESS) {
      code = MPI_Win_create(memory.base, memory.bytes, unit, info, comm, &handle);
    }
    MPI_Info_free(&info);
    if (map.backwards) MPI_Comm_free(&comm);
    if (code == MPI_SUCCESS) {
      window = std::make_unique<MpiWindow>(
          handle, plan.flavour == Flavour::ALLOC_MEM ? memory.base : nullptr, map);
    }
    return Check(code);
  }

  std::string Unsupported(const Plan& plan) const override {
    if (plan.Has(EXIT) || plan.Has(KILL))
      return "MPI leaves open what follows when a rank ends without MPI_Finalize.";
    if (plan.Has(THREADS) && thread_level_ != MPI_THREAD_MULTIPLE)
      return "This MPI lacks MPI_THREAD_MULTIPLE.";
    for (const WindowPlan& window : plan.windows) {
      if (ToMpi(window.type) == MPI_DATATYPE_NULL)
        return "MPI has no type for " + Type_Name(window.type) + ".";
    }
    for (const Action& action : plan.actions) {
      const bool extends = action.counter || action.call == WAIT_UNTIL ||
                           action.call == FLUSH_THREAD || action.call == FLUSH_THREAD_ALL;
      if (extends && EXTENSION(Put_notify) == nullptr) return "It needs the drop-in's MPIX_ calls.";
      if (IsTransfer(action.call) && action.count > INT32_MAX)
        return "A count does not fit in MPI's int.";
    }
    return "";
  }

 private:
  int thread_level_;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace
}  // namespace osc::conformance

int main(int argc, char** argv) {
  namespace conformance = osc::conformance;
  const std::string directory = conformance::StartTestee(argc, argv);
  // The loader only warns about a library that it cannot preload, and the host would be graded.
  const char* preload = std::getenv(conformance::kPreloadVariable);
  if (preload != nullptr && dlopen(preload, RTLD_LAZY | RTLD_NOLOAD) == nullptr) {
    std::cerr << "testee: " << preload << " was not preloaded\n";
    return EXIT_FAILURE;
  }
  const bool threads = std::getenv(conformance::kThreadsVariable) != nullptr;
  int level = 0;
  MPI_Init_thread(&argc, &argv, threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
  conformance::MpiBackend backend(level);
  const int status = conformance::Serve(backend, directory);
  if (status == EXIT_SUCCESS) MPI_Finalize();
  return status;
}
