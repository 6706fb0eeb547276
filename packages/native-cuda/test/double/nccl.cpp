// NCCL's calls: their checks, groups, and the states of a communicator that does not block.
#include "nccl.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

using namespace fake;

namespace {

// Every so many groups return ncclInProgress, beside those that must.
constexpr int kSlowEvery = 3;
thread_local int depth = 0, groups = 0;
thread_local std::vector<Call>* grouped = nullptr;
thread_local bool has_launched = false;
// An error within a group cancels all of it.
thread_local bool spoilt = false;
std::atomic<const char*> last_error{""};
// For each GPU, the communicator whose kernel is running there.
std::atomic<ncclComm_t> running[64];
std::mutex& guard = *new std::mutex;
auto& communicators = *new std::vector<ncclComm_t>;

long version() { return setting("DOUBLE_NCCL_VERSION", NCCL_VERSION_CODE); }

ncclComm_t usable(ncclComm_t comm) {
  require(comm && comm->open, "a communicator that is destroyed");
  require(comm->state != ncclInProgress, "a call on a communicator that is still in progress");
  return comm;
}

ncclComm_t sibling(ncclComm_t comm, int rank) {
  std::lock_guard lock(guard);
  for (auto other : communicators) {
    if (other->id == comm->id && other->rank == rank && other->owner == comm->owner) return other;
  }
  return nullptr;
}

// One thread's ranks may wait for each other on the host, so their calls must be in one group.
void check_grouping(const std::vector<Call>& calls) {
  for (auto& call : calls) {
    auto count = [&](ncclComm_t comm, Kind kind, int peer) {
      return std::count_if(calls.begin(), calls.end(),
                           [=](auto& one) { return one.comm == comm && one.kind == kind && one.peer == peer; });
    };
    require((call.kind == Kind::Init) == (calls[0].kind == Kind::Init), "ncclCommInitRank in a group with other calls");
    const bool pair = call.kind == Kind::Send || call.kind == Kind::Recv;
    for (int rank = 0; rank < call.comm->size; rank++) {
      ncclComm_t other = pair && rank != call.peer ? nullptr : sibling(call.comm, rank);
      const Kind wanted = !pair ? call.kind : call.kind == Kind::Send ? Kind::Recv : Kind::Send;
      require(
          !other || count(other, wanted, pair ? call.comm->rank : call.peer) == count(call.comm, call.kind, call.peer),
          "ranks of one thread made matching calls in different groups");
    }
  }
}

// Launches one communicator's part of a group, as one kernel.
void launch(const std::vector<Call>& calls, std::shared_ptr<std::atomic<int>> of_thread) {
  ncclComm_t comm = calls[0].comm;
  if (calls[0].kind == Kind::Init) return meet(calls[0]);
  if (calls[0].kind == Kind::Finalize) return leave_proxies(comm);
  // The ranks of a host map each other's buffers as they connect, which is at the first call and not at the init.
  if (setting("DOUBLE_CGROUPS", 0) && !comm->neighbours.empty()) {
    last_error = "Cuda failure 101 'invalid device ordinal'";
    comm->state = ncclUnhandledCudaError;
    return;
  }
  for (auto& call : calls)
    require(call.stream == calls[0].stream, "a group on several streams, which the double lacks");
  comm->kernels++, ++*of_thread;
  enqueue_reserved(calls[0].stream, [held = calls, comm, of_thread]() mutable {
    // NCCL promises progress only where the kernels of a GPU follow each other, in an order that all GPUs share.
    // Two that overlap are caught here, and two orders end in a deadlock.
    require(running[comm->gpu].exchange(comm) == nullptr, "kernels of two communicators at once on one GPU");
    if (!comm->aborted) transfer(held);
    running[comm->gpu] = nullptr;
    held.clear();
    --*of_thread, comm->kernels--;
  });
}

ncclResult_t end_group(std::vector<Call> calls) {
  if (calls.empty()) return ncclSuccess;
  check_grouping(calls);
  if (calls[0].stream) trace("nccl"), has_launched = true;
  std::map<ncclComm_t, std::vector<Call>> parts;
  bool slow = ++groups % kSlowEvery == 0;
  for (auto& call : calls) {
    parts[call.comm].push_back(call);
    slow |= call.stream == nullptr || !std::exchange(call.comm->connected, true);
  }
  std::vector<std::thread> threads;
  for (auto& [comm, part] : parts) {
    if (!slow) {
      launch(part, kernels_of_this_thread());
      continue;
    }
    comm->state = ncclInProgress, comm->helpers++;
    if (part[0].stream) reserve(part[0].stream, 1);
    threads.emplace_back([comm, part, of_thread = kernels_of_this_thread()]() mutable {
      nap(200);
      launch(part, of_thread);
      if (part[0].stream) reserve(part[0].stream, -1);
      part.clear();
      auto expected = ncclInProgress;
      comm->state.compare_exchange_strong(expected, ncclSuccess);
      comm->helpers--;
    });
  }
  const bool blocking = calls[0].comm->blocking;
  calls.clear(), parts.clear();
  for (auto& thread : threads) blocking ? thread.join() : thread.detach();
  return slow && !blocking ? ncclInProgress : ncclSuccess;
}

ncclResult_t add(Call call) {
  ncclGroupStart();
  grouped->push_back(std::move(call));
  return ncclGroupEnd();
}

// `blocks_in` and `blocks_out` are 0 for a buffer that this rank does not use.
ncclResult_t move(Kind kind, const void* from, size_t blocks_in, void* to, size_t blocks_out, size_t count,
                  ncclDataType_t type, int op, int peer, ncclComm_t comm, cudaStream_t stream) {
  require(!usable(comm)->finalized, "a call on a communicator that is finalized");
  if (comm->state != ncclSuccess) return comm->state;
  require(gpu_of(stream) == comm->gpu, "a stream of another GPU than the communicator's");
  require(peer >= 0 && peer < comm->size, "no such rank");
  require(type < ncclFloat8e4m3 || setting("DOUBLE_CAPABILITY", 90) >= 90, "8-bit floats need sm_90");
  if (kind == Kind::Gather || kind == Kind::Scatter || kind == Kind::AlltoAll)
    require(version() >= 22800, "a call of NCCL 2.28");
  if (kind == Kind::AllReduce && count == kCallErrorCount && is_victim(comm)) {
    last_error = "the double was asked to fail";
    spoilt = depth > 0;
    return ncclInternalError;
  }
  const size_t width = width_of(type), block = count * width;
  const uint64_t in = uint64_t(from), out = uint64_t(to);
  require(in % width == 0 && out % width == 0, "a misaligned buffer");
  if (blocks_in && blocks_out && in < out + blocks_out * block && out < in + blocks_in * block) {
    const bool in_place = blocks_in == blocks_out ? in == out
                          : blocks_in == 1        ? in == out + comm->rank * block
                                                  : out == in + comm->rank * block;
    require(in_place && kind != Kind::AlltoAll, "buffers that overlap other than in place");
  }
  Call call{kind, comm, stream, count, type, std::min<int>(op, ncclNumOps), peer};
  if (blocks_in) call.input = hold(comm->gpu, in, blocks_in * block);
  if (blocks_out) call.output = hold(comm->gpu, out, blocks_out * block);
  if (op >= ncclNumOps) {
    require(comm->ops.count(op) && comm->ops[op].type == type,
            "an op of another communicator or type, or a destroyed one");
    call.scalar_bits = comm->ops[op].bits;
    if (comm->ops[op].address) call.scalar = hold(comm->gpu, comm->ops[op].address, width);
  }
  return add(std::move(call));
}

void end(ncclComm_t comm, bool awaits_proxy) {
  require(comm->ops.empty(), "a communicator ended before its op");
  comm->open = false;
  opened("NCCL communicators", -1);
  leave_proxies(comm);
  if (awaits_proxy) await_own_proxy(comm);
  // It frees device memory, which waits for the GPU.
  await_other_work(comm->gpu);
}

}  // namespace

ncclResult_t ncclGetVersion(int* code) { return *code = version(), ncclSuccess; }
const char* ncclGetErrorString(ncclResult_t) { return "an error of the double"; }
const char* ncclGetLastError(ncclComm_t) { return last_error; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static std::atomic<int> made{0};
  const char* interface = getenv("NCCL_SOCKET_IFNAME");
  require(interface && strcmp(interface, "lo") == 0, "NCCL would listen beyond loopback");
  // The name is at the end, so that all 128 bytes must arrive.
  memset(id, 0, sizeof *id);
  snprintf(id->internal + 100, 28, "%d-%d", getpid(), made++);
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  if (depth++ > 0) return ncclSuccess;
  grouped = new std::vector<Call>;
  opened("NCCL groups", 1);
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  require(depth > 0, "ncclGroupEnd without ncclGroupStart");
  if (--depth > 0) return ncclSuccess;
  opened("NCCL groups", -1);
  std::unique_ptr<std::vector<Call>> calls(grouped);
  return std::exchange(spoilt, false) ? ncclInternalError : end_group(std::move(*calls));
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
  require(config->magic == NCCL_API_MAGIC && config->size == sizeof *config, "a config that is not initialised");
  require(config->minCTAs == NCCL_CONFIG_UNDEF_INT, "a config whose other fields are not left undefined");
  require(rank >= 0 && rank < size && id.internal[100], "a bad rank or id");
  require(version() < 21900 || version() >= 22602 || config->blocking || !has_launched,
          "NCCL 2.19 to 2.25 crash when a thread makes a communicator that does not block after a group on another");
  ncclComm_t comm = *made = new ncclComm;
  comm->id = id.internal + 100, comm->rank = rank, comm->size = size, comm->gpu = current_gpu();
  comm->blocking = config->blocking != 0;
  opened("NCCL communicators", 1);
  (std::lock_guard(guard), communicators.push_back(comm));
  return add({Kind::Init, comm});
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  require(comm->open, "a communicator that is destroyed");
  return *state = comm->state, ncclSuccess;
}

// It waits for no other rank. ncclCommDestroy does.
ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  require(!std::exchange(usable(comm)->finalized, true), "finalized twice");
  require(comm->kernels == 0, "finalized with pending calls, which the double lacks");
  return add({Kind::Finalize, comm});
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  require(usable(comm)->finalized || comm->blocking, "ncclCommDestroy without ncclCommFinalize, which blocks");
  end(comm, true);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  require(comm->open && !comm->blocking, "aborted a communicator that is destroyed, or one that blocks");
  comm->aborted = true;
  while (comm->helpers > 0 || comm->kernels > 0) nap(100);
  end(comm, setting("DOUBLE_ABORT_WAITS", 0));
  return ncclSuccess;
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  auto& made = usable(comm)->ops[++comm->last_op] = {type, 0, 0};
  if (residence == ncclScalarDevice)
    find(comm->gpu, made.address = uint64_t(scalar), width_of(type));
  else
    memcpy(&made.bits, scalar, width_of(type));
  return *op = ncclRedOp_t(comm->last_op), ncclSuccess;
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  require(comm->open && comm->ops.erase(op) == 1, "destroyed an op twice, or after its communicator");
  return ncclSuccess;
}

#define BUFFERS const void *from, void *to, size_t count, ncclDataType_t type
#define PLACE ncclComm_t comm, cudaStream_t stream

ncclResult_t ncclAllReduce(BUFFERS, ncclRedOp_t op, PLACE) {
  return move(Kind::AllReduce, from, 1, to, 1, count, type, op, 0, comm, stream);
}
ncclResult_t ncclReduce(BUFFERS, ncclRedOp_t op, int root, PLACE) {
  return move(Kind::Reduce, from, 1, to, comm->rank == root, count, type, op, root, comm, stream);
}
ncclResult_t ncclReduceScatter(BUFFERS, ncclRedOp_t op, PLACE) {
  return move(Kind::ReduceScatter, from, comm->size, to, 1, count, type, op, 0, comm, stream);
}
ncclResult_t ncclBroadcast(BUFFERS, int root, PLACE) {
  return move(Kind::Broadcast, from, comm->rank == root, to, 1, count, type, ncclSum, root, comm, stream);
}
ncclResult_t ncclAllGather(BUFFERS, PLACE) {
  return move(Kind::AllGather, from, 1, to, comm->size, count, type, ncclSum, 0, comm, stream);
}
ncclResult_t ncclAlltoAll(BUFFERS, PLACE) {
  return move(Kind::AlltoAll, from, comm->size, to, comm->size, count, type, ncclSum, 0, comm, stream);
}
ncclResult_t ncclGather(BUFFERS, int root, PLACE) {
  return move(Kind::Gather, from, 1, to, comm->rank == root ? comm->size : 0, count, type, ncclSum, root, comm, stream);
}
ncclResult_t ncclScatter(BUFFERS, int root, PLACE) {
  return move(Kind::Scatter, from, comm->rank == root ? comm->size : 0, to, 1, count, type, ncclSum, root, comm,
              stream);
}
ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, PLACE) {
  return move(Kind::Send, from, 1, nullptr, 0, count, type, ncclSum, peer, comm, stream);
}
ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, PLACE) {
  return move(Kind::Recv, nullptr, 0, to, 1, count, type, ncclSum, peer, comm, stream);
}
