// allreduce MODE RANKS ROUNDS BYTES...: NCCL's f32 allreduce called directly. MODE is `threads`, with one for each GPU,
// or `processes`, which all take GPU 0 and which NCCL is made to take for hosts.
// Prints the microseconds that one call takes, waited for, at each size.
#include <cuda.h>
#include <dlfcn.h>
#include <nccl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string>
#include <thread>
#include <vector>

static void* libraries[2];

static void* find(const char* name) {
  for (void* library : libraries) {
    if (void* symbol = dlsym(library, name)) return symbol;
  }
  fprintf(stderr, "There is no %s.\n", name);
  exit(1);
}

// Twice, so that a name which cuda.h changes by macro is looked up as changed.
#define QUOTED(name) #name
#define CALL(function, ...)                                                             \
  do {                                                                                  \
    static auto* bound = reinterpret_cast<decltype(&function)>(find(QUOTED(function))); \
    if (int status = bound(__VA_ARGS__)) {                                              \
      fprintf(stderr, "%s failed with %d.\n", #function, status);                       \
      exit(1);                                                                          \
    }                                                                                   \
  } while (0)

static void run(int gpu, int rank, int ranks, int rounds, ncclUniqueId id, const std::vector<size_t>& sizes) {
  CUdevice device;
  CUcontext context;
  CUstream stream;
  ncclComm_t comm;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  CUdeviceptr data;
  CALL(cuDeviceGet, &device, gpu);
  CALL(cuDevicePrimaryCtxRetain, &context, device);
  CALL(cuCtxPushCurrent, context);
  CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  CALL(cuMemAlloc, &data, sizes.back());
  CALL(cuMemsetD8Async, data, 0, sizes.back(), stream);
  CALL(ncclCommInitRankConfig, &comm, ranks, id, rank, &config);
  for (size_t bytes : sizes) {
    std::chrono::duration<double, std::micro> took{};
    for (int pass = 0; pass < 2; pass++) {  // the first warms up
      const auto start = std::chrono::steady_clock::now();
      for (int round = 0; round < rounds; round++) {
        void* buffer = reinterpret_cast<void*>(data);
        CALL(ncclAllReduce, buffer, buffer, bytes / 4, ncclFloat32, ncclSum, comm, stream);
        CALL(cuStreamSynchronize, stream);
      }
      took = std::chrono::steady_clock::now() - start;
    }
    if (rank == 0) printf("took %f\n", took.count() / rounds);
  }
  CALL(ncclCommDestroy, comm);
  CALL(cuMemFree, data);
  CALL(cuStreamDestroy, stream);
  CALL(cuCtxPopCurrent, &context);
  CALL(cuDevicePrimaryCtxRelease, device);
}

static void* load(const char* variable, const char* otherwise) {
  const char* path = getenv(variable);
  if (void* library = dlopen(path && *path ? path : otherwise, RTLD_NOW)) return library;
  fprintf(stderr, "%s\n", dlerror());
  exit(1);
}

static void start_libraries() {
  libraries[0] = load("TUTTI_CUDA_LIBRARY", "libcuda.so.1");
  libraries[1] = load("TUTTI_NCCL_LIBRARY", "libnccl.so.2");
  CALL(cuInit, 0);
}

// CUDA does not survive a fork, so only the children start it.
static int run_processes(int ranks, int rounds, const std::vector<size_t>& sizes) {
  struct Shared {
    ncclUniqueId id;
    std::atomic<bool> has_id;
  };
  auto* shared =
      new (mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Shared{};
  std::vector<pid_t> children;
  for (int rank = 0; rank < ranks; rank++) {
    const pid_t child = fork();
    if (child < 0) break;
    if (child > 0) {
      children.push_back(child);
      continue;
    }
    setenv("NCCL_HOSTID", ("tutti-" + std::to_string(getpid())).c_str(), 1);
    start_libraries();
    if (rank == 0) {
      CALL(ncclGetUniqueId, &shared->id);
      shared->has_id = true;
    }
    while (!shared->has_id) usleep(1000);
    run(0, rank, ranks, rounds, shared->id, sizes);
    exit(0);
  }
  // The others would wait for ever for one that has failed.
  int status = int(children.size()) != ranks;
  while (status == 0 && !children.empty()) std::erase(children, wait(&status));
  for (pid_t child : children) kill(child, SIGKILL);
  return status != 0;
}

int main(int count, char** arguments) {
  if (count < 5) return fprintf(stderr, "Usage: allreduce threads|processes RANKS ROUNDS BYTES...\n"), 2;
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  const int ranks = atoi(arguments[2]), rounds = atoi(arguments[3]);
  std::vector<size_t> sizes;
  for (int i = 4; i < count; i++) sizes.push_back(atoll(arguments[i]));
  if (arguments[1] == std::string("processes")) return run_processes(ranks, rounds, sizes);
  start_libraries();
  ncclUniqueId id;
  CALL(ncclGetUniqueId, &id);
  std::vector<std::thread> threads;
  for (int rank = 0; rank < ranks; rank++) threads.emplace_back(run, rank, rank, ranks, rounds, id, sizes);
  for (auto& thread : threads) thread.join();
}
