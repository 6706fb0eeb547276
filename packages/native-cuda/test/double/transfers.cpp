// What NCCL's kernels do. A message is a file that its receiver deletes, and a send ends only then.
// Reductions go from the last rank to the first and round at each, so their bits are not those of a reproducible one.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>
#include <fstream>

#include "nccl.hpp"

namespace fake {
namespace {

using Bytes = std::vector<uint8_t>;
// The number of the file which says that a rank has left the proxies of its host.
constexpr int kLeft = -3;

std::string path_of(ncclComm_t comm, int from, int to, int number) {
  const char* folder = getenv("DOUBLE_FOLDER");
  require(folder, "DOUBLE_FOLDER is not set");
  return folder + ("/" + comm->id) + "." + std::to_string(from) + "." + std::to_string(to) + "." +
         std::to_string(number);
}

bool await(ncclComm_t comm, const std::string& path, bool present) {
  for (int pause = 30; (access(path.c_str(), F_OK) == 0) != present; pause = std::min(2000, pause * 5 / 4)) {
    if (comm->aborted) return false;
    nap(pause);
  }
  return true;
}

// What both ends must agree on.
std::string signature_of(const Call& call) {
  const bool pair = call.kind == Kind::Send || call.kind == Kind::Recv;
  return std::to_string(pair ? -1 : int(call.kind)) + " " + std::to_string(call.count) + " " +
         std::to_string(call.type) + " " + std::to_string(call.op) + " " + std::to_string(pair ? 0 : call.peer);
}

std::string post(const Call& call, int to, const uint8_t* data, size_t bytes) {
  const std::string path = path_of(call.comm, call.comm->rank, to, call.comm->sent[to]++), draft = path + "~";
  (std::ofstream(draft) << signature_of(call) << '\n').write(reinterpret_cast<const char*>(data), bytes);
  rename(draft.c_str(), path.c_str());
  return path;
}

bool take(const Call& call, int from, uint8_t* into, size_t bytes) {
  const std::string path = path_of(call.comm, from, call.comm->rank, call.comm->received[from]++);
  if (!await(call.comm, path, true)) return false;
  std::ifstream file(path);
  std::string signature;
  getline(file, signature);
  if (signature != signature_of(call))
    misuse("ranks made different calls: " + signature + " and " + signature_of(call));
  file.read(reinterpret_cast<char*>(into), bytes);
  unlink(path.c_str());
  return true;
}

struct Narrow {
  int exponent_bits, mantissa_bits, largest;
  bool saturates;

  int sign() const { return 1 << (exponent_bits + mantissa_bits); }

  double decode(int bits) const {
    const int code = bits % sign(), exponent = code >> mantissa_bits, bias = (1 << (exponent_bits - 1)) - 1;
    const int mantissa = code % (1 << mantissa_bits) + (exponent ? 1 << mantissa_bits : 0);
    double value = ldexp(mantissa, std::max(exponent, 1) - bias - mantissa_bits);
    if (code > largest) value = code % (1 << mantissa_bits) ? NAN : INFINITY;
    return bits & sign() ? -value : value;
  }

  int encode(double value) const {
    if (value != value) return sign() - 1;
    const double size = fabs(value);
    int below = 0;
    for (int step = sign() / 2; step > 0; step /= 2) {
      if (below + step <= largest && decode(below + step) <= size) below += step;
    }
    const double gap = below < largest ? decode(below + 1) - decode(below) : decode(below) - decode(below - 1);
    const double over = (size - decode(below)) / gap;
    const int code = below + (over > 0.5 || (over == 0.5 && below % 2));
    return (saturates ? std::min(code, largest) : code) | (std::signbit(value) ? sign() : 0);
  }
};

template <class T>
T apply(int op, T a, T b) {
  // As with fmin and fmax, a NaN loses.
  if ((op == ncclMin || op == ncclMax) && (a != a || b != b)) return a != a ? b : a;
  if (op == ncclMin || op == ncclMax) return (op == ncclMin) == (a < b) ? a : b;
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  return op == ncclProd ? Wide(a) * Wide(b) : Wide(a) + Wide(b);
}

// `into[i] op= from[i * step]`.
void combine(ncclDataType_t type, int op, uint8_t* into, const uint8_t* from, size_t count, size_t step) {
  auto each = [&]<class T>(T, auto function) {
    auto *a = reinterpret_cast<T*>(into), *b = reinterpret_cast<T*>(const_cast<uint8_t*>(from));
    for (size_t i = 0; i < count; i++) a[i] = function(a[i], b[i * step]);
  };
  auto plain = [&]<class T>(T zero) { each(zero, [=](T a, T b) { return apply(op, a, b); }); };
  auto narrow = [&](auto zero, Narrow format) {
    each(zero, [=](int a, int b) { return format.encode(apply(op, format.decode(a), format.decode(b))); });
  };
  switch (type) {
    case ncclInt8:
      return plain(int8_t{});
    case ncclUint8:
      return plain(uint8_t{});
    case ncclInt32:
      return plain(int32_t{});
    case ncclUint32:
      return plain(uint32_t{});
    case ncclInt64:
      return plain(int64_t{});
    case ncclUint64:
      return plain(uint64_t{});
    case ncclFloat32:
      return plain(float{});
    case ncclFloat64:
      return plain(double{});
    case ncclFloat16:
      return narrow(uint16_t{}, {5, 10, 0x7bff, false});
    case ncclBfloat16:
      return narrow(uint16_t{}, {8, 7, 0x7f7f, false});
    case ncclFloat8e4m3:
      return narrow(uint8_t{}, {4, 3, 0x7e, true});
    default:
      return narrow(uint8_t{}, {5, 2, 0x7b, true});
  }
}

// NCCL averages floats by multiplying each input first.
uint64_t reciprocal(ncclDataType_t type, int size) {
  if (type == ncclFloat64) return __builtin_bit_cast(uint64_t, 1.0 / size);
  if (type == ncclFloat32) return __builtin_bit_cast(uint32_t, 1.0f / size);
  require(type == ncclFloat16 || type == ncclBfloat16, "an average that the double lacks");
  return (type == ncclFloat16 ? Narrow{5, 10, 0x7bff, false} : Narrow{8, 7, 0x7f7f, false}).encode(1.0 / size);
}

void collective(const Call& call) {
  const auto& [kind, comm, stream, count, type, op, root, input, output, scalar, scalar_bits] = call;
  if (kind == Kind::AllReduce && is_victim(comm) && (count == kAsyncErrorCount || count == kHangCount)) {
    if (count == kAsyncErrorCount) comm->state = ncclSystemError;
    while (!comm->aborted) nap(500);
    return;
  }
  const size_t block = count * width_of(type);
  const bool splits = kind == Kind::Scatter || kind == Kind::AlltoAll || kind == Kind::ReduceScatter;
  const bool from_root = kind == Kind::Broadcast || kind == Kind::Scatter;
  Bytes own = input ? Bytes(input->data, input->data + block * (splits ? comm->size : 1)) : Bytes();
  if (op >= ncclAvg) {
    const uint64_t bits = op == ncclAvg ? reciprocal(type, comm->size) : scalar_bits;
    auto* factor = scalar ? scalar->data : reinterpret_cast<const uint8_t*>(&bits);
    combine(type, ncclProd, own.data(), factor, own.size() / width_of(type), 0);
  }
  for (int to = 0; to < comm->size; to++)
    post(call, to, own.data() + (input && splits ? to * block : 0), input ? block : 0);
  std::vector<Bytes> blocks(comm->size, Bytes(block));
  for (int from = 0; from < comm->size; from++) {
    if (!take(call, from, blocks[from].data(), block)) return;
  }
  if (!output) return;
  if (kind >= Kind::Reduce) {
    for (int from = comm->size - 1; from > 0; from--)
      combine(type, op, blocks[from - 1].data(), blocks[from].data(), count, 1);
  }
  // The kernel that scales a lone rank's data leaves out the tail of long data.
  if (comm->size == 1 && op >= ncclAvg && count > 131'072)
    return void(memcpy(output->data, blocks[0].data(), block / 16 * 16));
  if (kind >= Kind::Reduce || from_root) return void(memcpy(output->data, blocks[from_root ? root : 0].data(), block));
  for (int from = 0; from < comm->size; from++) memcpy(output->data + from * block, blocks[from].data(), block);
}

}  // namespace

size_t width_of(ncclDataType_t type) {
  constexpr size_t kWidths[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  static_assert(std::size(kWidths) == ncclNumTypes);
  return kWidths[type];
}

void meet(const Call& call) {
  // NCCL tells GPUs apart by their host and their bus.
  const char* host = getenv("NCCL_HOSTID");
  struct {
    size_t host;
    int bus, pid;
  } own{std::hash<std::string>()(host ? host : ""), bus_of(call.comm->gpu), getpid()}, other;
  for (int to = 0; to < call.comm->size; to++) post(call, to, reinterpret_cast<const uint8_t*>(&own), sizeof own);
  for (int from = 0; from < call.comm->size; from++) {
    if (!take(call, from, reinterpret_cast<uint8_t*>(&other), sizeof other)) return;
    if (from == call.comm->rank || other.host != own.host) continue;
    require(other.bus != own.bus, "two ranks of one communicator on one GPU");
    if (other.pid != own.pid) call.comm->neighbours[from] = other.pid;
  }
}

void leave_proxies(ncclComm_t comm) { std::ofstream(path_of(comm, comm->rank, comm->rank, kLeft)); }

void await_own_proxy(ncclComm_t comm) {
  for (auto [rank, pid] : comm->neighbours) {
    while (access(path_of(comm, rank, rank, kLeft).c_str(), F_OK) != 0 && kill(pid, 0) == 0) nap(1000);
  }
}

void transfer(const std::vector<Call>& calls) {
  // A group moves nothing until all its connections are made, and each takes both of its ends.
  auto end_of = [](const Call& call, bool own) {
    const bool sends = call.kind == Kind::Send;
    const auto [from, to] = sends ? std::pair(call.comm->rank, call.peer) : std::pair(call.peer, call.comm->rank);
    return path_of(call.comm, from, to, sends == own ? -1 : -2);
  };
  auto is_pair = [](const Call& call) { return call.kind == Kind::Send || call.kind == Kind::Recv; };
  for (auto& call : calls) {
    if (is_pair(call) && access(end_of(call, true).c_str(), F_OK) != 0) std::ofstream(end_of(call, true));
  }
  for (auto& call : calls) {
    if (is_pair(call) && !await(call.comm, end_of(call, false), true)) return;
  }
  std::vector<std::string> unreceived;
  for (auto& call : calls) {
    if (call.kind == Kind::Send)
      unreceived.push_back(post(call, call.peer, call.input->data, call.count * width_of(call.type)));
  }
  for (auto& call : calls) {
    if (call.kind == Kind::Recv)
      take(call, call.peer, call.output->data, call.count * width_of(call.type));
    else if (call.kind != Kind::Send)
      collective(call);
  }
  for (auto& path : unreceived) await(calls[0].comm, path, false);
}

}  // namespace fake
