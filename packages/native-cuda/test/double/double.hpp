// A strict stand-in for libcuda and libnccl, in one library, for tests on a machine without a GPU.
//
// Device addresses are mapped without access, so the host cannot read them. Streams are threads that start late.
// Kernels run by interpreting their PTX. Whatever the vendor's documents forbid, or leave undefined, ends the process
// with status 70, and so does anything left open at its exit.
//
// | DOUBLE_FOLDER       | where ranks exchange messages, as files                |
// | DOUBLE_GPUS         | how many there are; 8 by default                       |
// | DOUBLE_GPU_BYTES    | the memory of each; 1 GiB by default                   |
// | DOUBLE_CAPABILITY   | their compute capability; 90 by default                |
// | DOUBLE_CUDA_VERSION | the driver's; that of the header by default            |
// | DOUBLE_NCCL_VERSION | likewise. Newer calls are then misuse                  |
// | DOUBLE_MIG          | 1: slices of one card. 2: with the card's UUID too     |
// | DOUBLE_IPC          | device memory is in files, which a process can export  |
// | DOUBLE_IPC_OUTLIVES | it lasts while it is mapped, which CUDA does not say   |
// | DOUBLE_CGROUPS      | a process cannot open the GPUs that it does not see    |
// | DOUBLE_ABORT_WAITS  | for the host's other ranks, as with an older driver    |
// | DOUBLE_TRACE        | each thread logs its launches and waits in the folder  |
// | DOUBLE_MAY_LEAK     | all but NCCL's objects, where a thread ends unclosed   |
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace fake {

[[noreturn]] void misuse(const std::string& what);
inline void require(bool holds, const char* what) {
  if (!holds) misuse(what);
}
long setting(const char* name, long otherwise);
void nap(int microseconds);

// Counts what is open, by kind, for the check at exit.
void opened(const char* kind, int change);

// The calling thread's log, or nothing where there is none. Each line of it is one launch or wait.
std::string trace_file();
void trace(const std::string& line, const std::string& file = trace_file());

// The GPU of the current context.
int current_gpu();
// CUDA_VISIBLE_DEVICES, where it is set, is the number of the one GPU that a process sees.
int physical_gpu(int gpu);
int bus_of(int gpu);

struct Allocation {
  int gpu;  // -1 for pinned host memory
  uint64_t address, bytes;
  uint8_t* data;
  bool mapped = false;  // pinned memory that kernels may use
  std::atomic<int> pending{0};
  // Where it is in a file: that file, and for another process's memory a descriptor with a shared lock on it.
  std::string path;
  int lock = -1;
  int exporter = 0;  // the process whose memory it is, unless that is this one
};

// Keeps memory marked as in use by pending work.
class Use {
 public:
  Use(int gpu, uint64_t address, uint64_t bytes);
  ~Use() { allocation_->pending--; }
  uint8_t* data;

 private:
  std::shared_ptr<Allocation> allocation_;
};
using Held = std::shared_ptr<Use>;
inline Held hold(int gpu, uint64_t address, uint64_t bytes) { return std::make_shared<Use>(gpu, address, bytes); }
std::shared_ptr<Allocation> find(int gpu, uint64_t address, uint64_t bytes);

int gpu_of(CUstream stream);
void enqueue(CUstream stream, std::function<void()> work);
// While NCCL is about to launch on a stream from a thread of its own, nothing else may be put there.
void reserve(CUstream stream, int change);
void enqueue_reserved(CUstream stream, std::function<void()> work);
// Returns once the streams that NCCL has never used have done what is on them now.
void await_other_work(int gpu);
// NCCL's kernels that this thread has launched and that have not ended.
std::shared_ptr<std::atomic<int>> kernels_of_this_thread();

struct Kernel;
std::vector<std::pair<std::string, std::shared_ptr<Kernel>>> parse_ptx(const char* text);
size_t argument_bytes(const Kernel& kernel);
// Returns how many bytes it loaded 16 at a time.
uint64_t run_kernel(const Kernel& kernel, int gpu, unsigned blocks, unsigned threads,
                    const std::vector<uint8_t>& argument);

}  // namespace fake
