// What NCCL's half of the double shares between its calls and its transfers.
#pragma once

#include <nccl.h>

#include <map>
#include <mutex>
#include <thread>

#include "double.hpp"

// It is never deleted, so that a use after its end is seen.
struct ncclComm {
  std::string id;
  int rank, size, gpu;
  bool blocking, open = true, finalized = false, connected = false;
  std::thread::id owner = std::this_thread::get_id();
  std::atomic<ncclResult_t> state{ncclSuccess};
  std::atomic<bool> aborted{false};
  // Its kernels that have not ended, and the threads that work on its groups.
  std::atomic<int> kernels{0}, helpers{0};
  // The process of each rank that is in another process of this host.
  std::map<int, int> neighbours;
  // Numbers the messages to and from each rank.
  std::map<int, int> sent, received;
  struct Scalar {
    ncclDataType_t type;
    uint64_t bits;
    uint64_t address;
  };
  std::map<int, Scalar> ops;
  int last_op = ncclNumOps;
};

namespace fake {

enum class Kind {
  Init,
  Finalize,
  Send,
  Recv,
  Broadcast,
  AllGather,
  Gather,
  Scatter,
  AlltoAll,
  Reduce,
  AllReduce,
  ReduceScatter
};

struct Call {
  Kind kind;
  ncclComm_t comm;
  CUstream stream = nullptr;
  size_t count = 0;
  ncclDataType_t type = ncclUint8;
  int op = ncclSum;  // ncclNumOps for any PreMulSum
  int peer = 0;      // or the root
  Held input = {}, output = {}, scalar = {};
  uint64_t scalar_bits = 0;
};

// On rank 1, or on a lone rank, an allreduce of this many elements fails in that way.
constexpr size_t kAsyncErrorCount = 6661, kHangCount = 6662, kCallErrorCount = 6663;
inline bool is_victim(ncclComm_t comm) { return comm->rank == (comm->size > 1); }

size_t width_of(ncclDataType_t type);
// Each returns once the calls are complete, or their communicator is aborted.
void meet(const Call& call);
void transfer(const std::vector<Call>& calls);

// A rank's proxy thread serves the other processes of its host until each has finalized, aborted or ended.
void leave_proxies(ncclComm_t comm);
void await_own_proxy(ncclComm_t comm);

}  // namespace fake
