// Device memory, pinned memory, and the accounts of what is open.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>

#include "double.hpp"

namespace fake {
namespace {

// Never destroyed: streams may still run while the process exits.
std::mutex& guard = *new std::mutex;
auto& allocations = *new std::map<uint64_t, std::shared_ptr<Allocation>>;
auto& open_things = *new std::map<std::string, int>;
uint64_t used[64];

__attribute__((destructor)) void check_leaks() {
  for (auto& [kind, count] : open_things) {
    if (setting("DOUBLE_MAY_LEAK", 0) && !kind.starts_with("NCCL")) continue;
    if (count != 0) misuse("leaked " + std::to_string(count) + " of " + kind);
  }
}

std::shared_ptr<Allocation> containing(uint64_t address) {
  std::lock_guard lock(guard);
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  auto found = std::prev(after)->second;
  return address < found->address + found->bytes ? found : nullptr;
}

void add(const char* kind, int gpu, void* address, size_t bytes, void* data) {
  auto made = std::make_shared<Allocation>();
  made->gpu = gpu, made->address = uint64_t(address), made->bytes = bytes, made->data = static_cast<uint8_t*>(data);
  opened(kind, 1);
  std::lock_guard lock(guard);
  allocations[made->address] = made;
}

std::shared_ptr<Allocation> remove(const char* kind, int gpu, uint64_t address) {
  current_gpu();
  auto found = find(gpu, address, 1);
  require(found->address == address, "freed the middle of an allocation");
  require(found->pending == 0, "freed memory that pending work uses");
  require(*kernels_of_this_thread() == 0,
          "freed memory, which waits for the GPU, while NCCL's kernel may wait for a peer");
  opened(kind, -1);
  std::lock_guard lock(guard);
  allocations.erase(address);
  return found;
}

void* map(size_t bytes, int access) {
  return mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

CUresult copy(CUstream stream, Held to, Held from, size_t bytes) {
  require(gpu_of(stream) == current_gpu(), "a copy on a stream of another context");
  require(to->data + bytes <= from->data || from->data + bytes <= to->data, "a copy between ranges that overlap");
  enqueue(stream, [=] { memcpy(to->data, from->data, bytes); });
  return CUDA_SUCCESS;
}

}  // namespace

void misuse(const std::string& what) {
  fprintf(stderr, "MISUSE: %s\n", what.c_str());
  _exit(70);
}

long setting(const char* name, long otherwise) {
  const char* text = getenv(name);
  return text ? atol(text) : otherwise;
}

void nap(int microseconds) { usleep(microseconds); }

void opened(const char* kind, int change) {
  std::lock_guard lock(guard);
  if ((open_things[kind] += change) < 0) misuse(std::string("released too many of ") + kind);
}

std::shared_ptr<Allocation> find(int gpu, uint64_t address, uint64_t bytes) {
  auto found = containing(address);
  if (gpu < 0) require(found && found->gpu < 0, "host memory that is not pinned, with which the call may block");
  require(found && found->gpu == gpu, "an address that is not allocated on this GPU");
  require(address + bytes <= found->address + found->bytes, "a range past the end of its allocation");
  return found;
}

Use::Use(int gpu, uint64_t address, uint64_t bytes) : allocation_(find(gpu, address, bytes)) {
  allocation_->pending++;
  data = allocation_->data + (address - allocation_->address);
}

}  // namespace fake

using namespace fake;

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  const int gpu = current_gpu();
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  {
    std::lock_guard lock(guard);
    if (used[gpu] + bytes > uint64_t(setting("DOUBLE_GPU_BYTES", 1 << 30))) return CUDA_ERROR_OUT_OF_MEMORY;
    used[gpu] += bytes;
  }
  void* unreadable = map(bytes, PROT_NONE);
  add("device memory", gpu, unreadable, bytes, memset(malloc(bytes), 0xcd, bytes));
  *address = CUdeviceptr(unreadable);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  auto gone = remove("device memory", current_gpu(), address);
  munmap(reinterpret_cast<void*>(address), gone->bytes);
  free(gone->data);
  std::lock_guard lock(guard);
  used[gone->gpu] -= gone->bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  current_gpu();
  *address = map(bytes, PROT_READ | PROT_WRITE);
  add("pinned memory", -1, *address, bytes, *address);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* address) {
  munmap(address, remove("pinned memory", -1, uint64_t(address))->bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void* address, size_t bytes, unsigned) {
  current_gpu();
  require(uint64_t(address) % getpagesize() == 0 && bytes % getpagesize() == 0, "registered part of a page");
  require(!containing(uint64_t(address)) && !containing(uint64_t(address) + bytes - 1), "registered a page twice");
  add("registered memory", -1, address, bytes, address);
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* address) {
  remove("registered memory", -1, uint64_t(address));
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  auto found = containing(address);
  if (!found) return CUDA_ERROR_INVALID_VALUE;
  if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
    *static_cast<unsigned*>(data) = found->gpu < 0 ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  } else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
    *static_cast<int*>(data) = found->gpu;
  } else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
    *static_cast<uint64_t*>(data) = found->address;
  } else {
    require(attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE, "a pointer attribute that the double lacks");
    *static_cast<size_t*>(data) = found->bytes;
  }
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return copy(stream, hold(current_gpu(), to, bytes), hold(-1, uint64_t(from), bytes), bytes);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(stream, hold(-1, uint64_t(to), bytes), hold(current_gpu(), from, bytes), bytes);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(stream, hold(current_gpu(), to, bytes), hold(current_gpu(), from, bytes), bytes);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  require(gpu_of(stream) == current_gpu(), "a memset on a stream of another context");
  enqueue(stream, [=, held = hold(current_gpu(), to, bytes)] { memset(held->data, value, bytes); });
  return CUDA_SUCCESS;
}
