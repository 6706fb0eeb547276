// allreduce RANKS ROUNDS BYTES...: NCCL's f32 allreduce called directly, with a thread for each GPU.
// Prints the microseconds that one call takes, waited for, at each size.
#include <cuda.h>
#include <dlfcn.h>
#include <nccl.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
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

static void run(int rank, int ranks, int rounds, ncclUniqueId id, const std::vector<size_t>& sizes) {
  CUdevice device;
  CUcontext context;
  CUstream stream;
  ncclComm_t comm;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  CUdeviceptr data;
  CALL(cuDeviceGet, &device, rank);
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

int main(int count, char** arguments) {
  if (count < 4) return fprintf(stderr, "Usage: allreduce RANKS ROUNDS BYTES...\n"), 2;
  libraries[0] = load("TUTTI_CUDA_LIBRARY", "libcuda.so.1");
  libraries[1] = load("TUTTI_NCCL_LIBRARY", "libnccl.so.2");
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  const int ranks = atoi(arguments[1]), rounds = atoi(arguments[2]);
  std::vector<size_t> sizes;
  for (int i = 3; i < count; i++) sizes.push_back(atoll(arguments[i]));
  ncclUniqueId id;
  CALL(cuInit, 0);
  CALL(ncclGetUniqueId, &id);
  std::vector<std::thread> threads;
  for (int rank = 0; rank < ranks; rank++) threads.emplace_back(run, rank, ranks, rounds, id, sizes);
  for (auto& thread : threads) thread.join();
}
