// Device memory, pinned memory, and the accounts of what is open.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <csignal>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>

#include "double.hpp"

namespace fake {
namespace {

// Never destroyed: streams may still run while the process exits.
std::mutex& guard = *new std::mutex;
auto& allocations = *new std::map<uint64_t, std::shared_ptr<Allocation>>;
auto& open_things = *new std::map<std::string, int>;
// Ranges from cuMemAddressReserve, by their start.
auto& reservations = *new std::map<uint64_t, uint64_t>;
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

void add(const char* kind, int gpu, void* address, size_t bytes, void* data, std::string path = "", int locked = -1) {
  auto made = std::make_shared<Allocation>();
  made->path = path, made->lock = locked;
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

void* map_file(int file, size_t bytes) { return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0); }

std::string in_folder(const std::string& name) {
  const char* folder = getenv("DOUBLE_FOLDER");
  require(folder, "DOUBLE_FOLDER is not set");
  return folder + ("/" + name);
}

CUresult copy(const char* way, CUstream stream, Held to, Held from, size_t bytes) {
  trace(std::string("copy ") + way);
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

std::string trace_file() { return setting("DOUBLE_TRACE", 0) ? in_folder("trace." + std::to_string(gettid())) : ""; }

void trace(const std::string& line, const std::string& file) {
  if (!file.empty()) std::ofstream(file, std::ios::app) << line + '\n';
}

void opened(const char* kind, int change) {
  std::lock_guard lock(guard);
  if ((open_things[kind] += change) < 0) misuse(std::string("released too many of ") + kind);
}

std::shared_ptr<Allocation> find(int gpu, uint64_t address, uint64_t bytes) {
  auto found = containing(address);
  if (gpu < 0) require(found && found->gpu < 0, "host memory that is not pinned, with which the call may block");
  require(found && (found->gpu == gpu || found->mapped), "an address that is not allocated on this GPU");
  require(address + bytes <= found->address + found->bytes, "a range past the end of its allocation");
  return found;
}

Use::Use(int gpu, uint64_t address, uint64_t bytes) : allocation_(find(gpu, address, bytes)) {
  const int exporter = allocation_->exporter;
  require(!exporter || kill(exporter, 0) == 0 || setting("DOUBLE_IPC_OUTLIVES", 0),
          "used the memory of a process that has ended");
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
  if (setting("DOUBLE_IPC", 0)) {
    static std::atomic<int> made{0};
    const std::string path = in_folder("memory." + std::to_string(getpid()) + "." + std::to_string(made++));
    const int file = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
    require(ftruncate(file, bytes) == 0, "no room for device memory in DOUBLE_FOLDER");
    add("device memory", gpu, unreadable, bytes, memset(map_file(file, bytes), 0xcd, bytes), path);
    close(file);
  } else {
    add("device memory", gpu, unreadable, bytes, memset(malloc(bytes), 0xcd, bytes));
  }
  *address = CUdeviceptr(unreadable);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  auto gone = remove("device memory", current_gpu(), address);
  munmap(reinterpret_cast<void*>(address), gone->bytes);
  if (gone->path.empty()) {
    free(gone->data);
  } else {
    const int file = open(gone->path.c_str(), O_RDONLY);
    require(flock(file, LOCK_EX | LOCK_NB) == 0, "freed memory that another process has open");
    unlink(gone->path.c_str()), close(file), munmap(gone->data, gone->bytes);
  }
  std::lock_guard lock(guard);
  used[gone->gpu] -= gone->bytes;
  return CUDA_SUCCESS;
}

struct IpcHandle {
  int pid, gpu;
  uint64_t bytes;
  char name[48];
};

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  auto found = find(current_gpu(), address, 1);
  if (found->path.empty()) return CUDA_ERROR_NOT_SUPPORTED;
  require(found->address == address && found->lock < 0, "exported what is not the base of an allocation");
  IpcHandle made{getpid(), physical_gpu(found->gpu), found->bytes, {}};
  strcpy(made.name, strrchr(found->path.c_str(), '/') + 1);
  *handle = std::bit_cast<CUipcMemHandle>(made);
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  const auto given = std::bit_cast<IpcHandle>(handle);
  require(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, "flags that cuIpcOpenMemHandle does not take");
  require(given.pid != getpid() && given.gpu == physical_gpu(current_gpu()), "a handle of this process or another GPU");
  if (kill(given.pid, 0) != 0) return CUDA_ERROR_INVALID_HANDLE;
  const int file = open(in_folder(given.name).c_str(), O_RDWR);
  require(file >= 0 && flock(file, LOCK_SH | LOCK_NB) == 0, "opened memory that its process has freed");
  void* unreadable = map(given.bytes, PROT_NONE);
  add("imported memory", current_gpu(), unreadable, given.bytes, map_file(file, given.bytes), given.name, file);
  containing(uint64_t(unreadable))->exporter = given.pid;
  trace("import");
  return *address = CUdeviceptr(unreadable), CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  auto gone = remove("imported memory", current_gpu(), address);
  munmap(reinterpret_cast<void*>(address), gone->bytes), munmap(gone->data, gone->bytes), close(gone->lock);
  return CUDA_SUCCESS;
}

// Virtual memory: a reserved range is usable only where something is mapped.
CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t, CUdeviceptr, unsigned long long) {
  std::lock_guard lock(guard);
  reservations[*address = CUdeviceptr(map(bytes, PROT_NONE))] = bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  std::lock_guard lock(guard);
  require(reservations.erase(address) == 1, "freed a range that is not reserved");
  return munmap(reinterpret_cast<void*>(address), bytes), CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t, const CUmemAllocationProp* where,
                     unsigned long long) {
  return opened("physical memory", 1), *handle = where->location.id, CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle) { return opened("physical memory", -1), CUDA_SUCCESS; }
CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc*, size_t) { return CUDA_SUCCESS; }

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t, CUmemGenericAllocationHandle gpu, unsigned long long) {
  return add("mapped memory", gpu, reinterpret_cast<void*>(address), bytes, malloc(bytes)), CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t) {
  return free(remove("mapped memory", current_gpu(), address)->data), CUDA_SUCCESS;
}

// It gives the one mapping that holds the address, where a pointer's attributes give the whole reserved range.
CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  current_gpu();
  auto found = containing(address);
  if (!found) return CUDA_ERROR_NOT_FOUND;
  return *base = found->address, *bytes = found->bytes, CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned flags) {
  current_gpu();
  *address = map(bytes, PROT_READ | PROT_WRITE);
  add("pinned memory", -1, *address, bytes, *address);
  containing(uint64_t(*address))->mapped = flags & CU_MEMHOSTALLOC_DEVICEMAP;
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pinned, unsigned flags) {
  current_gpu();
  require(flags == 0 && find(-1, uint64_t(pinned), 1)->mapped, "a device pointer to memory that is not mapped");
  return *address = CUdeviceptr(pinned), CUDA_SUCCESS;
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
  containing(uint64_t(address))->mapped = true;
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* address) {
  remove("registered memory", -1, uint64_t(address));
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  auto found = containing(address);
  if (!found) return CUDA_ERROR_INVALID_VALUE;
  std::pair range(found->address, found->bytes);
  for (auto [start, bytes] : (std::lock_guard(guard), std::map(reservations))) {
    if (address >= start && address < start + bytes) range = {start, bytes};
  }
  if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
    *static_cast<unsigned*>(data) = found->gpu < 0 ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  } else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
    *static_cast<int*>(data) = found->gpu;
  } else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
    *static_cast<uint64_t*>(data) = range.first;
  } else {
    require(attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE, "a pointer attribute that the double lacks");
    *static_cast<size_t*>(data) = range.second;
  }
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return copy("HtoD", stream, hold(current_gpu(), to, bytes), hold(-1, uint64_t(from), bytes), bytes);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy("DtoH", stream, hold(-1, uint64_t(to), bytes), hold(current_gpu(), from, bytes), bytes);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy("DtoD", stream, hold(current_gpu(), to, bytes), hold(current_gpu(), from, bytes), bytes);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  require(gpu_of(stream) == current_gpu(), "a memset on a stream of another context");
  enqueue(stream, [=, held = hold(current_gpu(), to, bytes)] { memset(held->data, value, bytes); });
  return CUDA_SUCCESS;
}
