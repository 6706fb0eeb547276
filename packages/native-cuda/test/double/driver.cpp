// Devices, contexts, streams, events and modules.
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "double.hpp"

using namespace fake;

struct CUctx_st {
  std::atomic<int> retained{0};
};

// None of these is ever deleted, so that a use after its end is seen.
struct CUstream_st {
  int gpu;
  bool open = true;
  std::atomic<int> reserved{0};
  std::atomic<bool> used_by_nccl{false};
  std::mutex guard;
  std::condition_variable changed;
  std::deque<std::function<void()>> work;
};

struct CUevent_st {
  int gpu;
  bool open = true;
  std::shared_ptr<std::atomic<bool>> reached;
};

struct CUfunc_st {
  CUmodule module;
  std::shared_ptr<Kernel> kernel;
  std::string name;
};

struct CUmod_st {
  int gpu;
  bool open = true;
  std::atomic<int> pending{0};
  std::map<std::string, CUfunc_st> functions;
};

namespace {

constexpr int kLateMicroseconds = 150;
// The driver's own limit is not documented. Past it, a launch blocks.
constexpr size_t kDeepestQueue = 1024;
std::atomic<bool> initialised{false};
CUctx_st contexts[64];
thread_local std::vector<CUcontext> context_stack;
std::mutex& streams_guard = *new std::mutex;
auto& streams = *new std::vector<CUstream>;

void push(CUstream stream, std::function<void()> work) {
  gpu_of(stream);
  std::lock_guard lock(stream->guard);
  require(stream->work.size() < kDeepestQueue, "so many launches on a stream that the next may block");
  stream->work.push_back(std::move(work));
  stream->changed.notify_all();
}

void await_streams(int gpu, bool those_of_nccl) {
  auto left = std::make_shared<std::atomic<int>>(0);
  for (auto stream : (std::lock_guard(streams_guard), std::vector(streams))) {
    std::lock_guard lock(stream->guard);
    if (stream->gpu != gpu || stream->work.empty() || (stream->used_by_nccl && !those_of_nccl)) continue;
    ++*left;
    stream->work.push_back([left] { --*left; });
  }
  while (*left > 0) nap(100);
}

int gpu_count() {
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  const int count = setting("DOUBLE_GPUS", 8);
  return visible && *visible ? std::min(count, 1) : count;
}

void check_device(CUdevice device) {
  require(initialised, "a call before cuInit");
  require(device >= 0 && device < gpu_count(), "no such device");
}

void serve(CUstream stream) {
  std::unique_lock lock(stream->guard);
  for (;;) {
    stream->changed.wait(lock, [=] { return !stream->work.empty() || !stream->open; });
    if (!stream->open) return;
    lock.unlock();
    nap(kLateMicroseconds);
    for (lock.lock(); !stream->work.empty(); stream->work.pop_front()) {
      auto work = std::move(stream->work.front());
      lock.unlock();
      work();
      work = nullptr;
      lock.lock();
    }
    stream->changed.notify_all();
  }
}

CUevent checked(CUevent event) {
  require(event && event->open, "an event that is destroyed");
  return event;
}

}  // namespace

int fake::physical_gpu(int gpu) { return gpu + setting("CUDA_VISIBLE_DEVICES", 0); }
int fake::bus_of(int gpu) { return setting("DOUBLE_MIG", 0) ? 0 : physical_gpu(gpu); }

int fake::current_gpu() {
  require(!context_stack.empty(), "no context is current");
  require(context_stack.back()->retained > 0, "the current context is released");
  return context_stack.back() - contexts;
}

int fake::gpu_of(CUstream stream) {
  require(stream, "the default stream, which waits for every other");
  require(stream->open, "a stream that is destroyed");
  return stream->gpu;
}

void fake::reserve(CUstream stream, int change) { stream->reserved += change; }

void fake::enqueue_reserved(CUstream stream, std::function<void()> work) {
  stream->used_by_nccl = true;
  push(stream, std::move(work));
}

void fake::await_other_work(int gpu) { await_streams(gpu, false); }

void fake::enqueue(CUstream stream, std::function<void()> work) {
  require(stream->reserved == 0, "work on a stream while NCCL's launch on it is still in progress");
  push(stream, std::move(work));
}

std::shared_ptr<std::atomic<int>> fake::kernels_of_this_thread() {
  // Not an object with a destructor: the thread's last calls come as it ends.
  thread_local auto* count = new std::shared_ptr(std::make_shared<std::atomic<int>>(0));
  return *count;
}

CUresult cuInit(unsigned flags) {
  require(flags == 0, "cuInit with flags");
  initialised = true;
  return setting("DOUBLE_GPUS", 8) == 0 ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char** text) { return *text = "an error of the double", CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) {
  return *version = setting("DOUBLE_CUDA_VERSION", CUDA_VERSION), CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int* count) { return check_device(0), *count = gpu_count(), CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return check_device(*device = ordinal), CUDA_SUCCESS; }

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  check_device(device);
  snprintf(name, length, setting("DOUBLE_MIG", 0) ? "Test Double MIG 1g.10gb" : "Test Double");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  check_device(device);
  memset(uuid, setting("DOUBLE_MIG", 0) == 2 ? 1 : physical_gpu(device) + 1, sizeof *uuid);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* text, int length, CUdevice device) {
  check_device(device);
  snprintf(text, length, "0000:%02x:00.0", bus_of(device));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  check_device(device);
  const int capability = setting("DOUBLE_CAPABILITY", 90);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return *value = capability / 10, CUDA_SUCCESS;
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return *value = capability % 10, CUDA_SUCCESS;
  require(attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, "a device attribute that the double lacks");
  return *value = 1, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  check_device(device);
  opened("contexts", 1);
  (*context = &contexts[device])->retained++;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  check_device(device);
  require(contexts[device].retained-- > 0, "released a context that is not retained");
  opened("contexts", -1);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  context_stack.push_back(context);
  current_gpu();
  opened("pushed contexts", 1);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  require(!context_stack.empty(), "popped no context");
  if (context) *context = context_stack.back();
  context_stack.pop_back();
  opened("pushed contexts", -1);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  require(flags == CU_STREAM_NON_BLOCKING, "a stream that waits for the default one");
  (*stream = new CUstream_st)->gpu = current_gpu();
  opened("streams", 1);
  (std::lock_guard(streams_guard), streams.push_back(*stream));
  std::thread(serve, *stream).detach();
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() { return await_streams(current_gpu(), true), CUDA_SUCCESS; }

// Tests stall a stream with this, until they change a word of pinned memory.
CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  require(flags == CU_STREAM_WAIT_VALUE_EQ, "a comparison that the double lacks");
  enqueue(stream, [value, held = hold(-1, address, 4)] {
    for (int naps = 0; *reinterpret_cast<volatile cuuint32_t*>(held->data) != value; nap(1000))
      require(++naps < 30'000, "a stalled stream was never let go, so some call has waited for it");
  });
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  gpu_of(stream);
  require(stream->reserved == 0, "asked about a stream while NCCL's launch on it is still in progress");
  std::lock_guard lock(stream->guard);
  return stream->work.empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream) {
  gpu_of(stream);
  trace("wait");
  std::unique_lock lock(stream->guard);
  stream->changed.wait(lock, [=] { return stream->work.empty(); });
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  cuStreamSynchronize(stream);
  opened("streams", -1);
  std::lock_guard lock(stream->guard);
  stream->open = false;
  stream->changed.notify_all();
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  (*event = new CUevent_st)->gpu = current_gpu();
  opened("events", 1);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  checked(event)->open = false;
  opened("events", -1);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  require(checked(event)->gpu == gpu_of(stream), "an event and a stream of different contexts");
  enqueue(stream, [reached = event->reached = std::make_shared<std::atomic<bool>>(false)] { *reached = true; });
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  require(checked(event)->reached != nullptr, "asked about an event that was never recorded");
  if (!*event->reached) return CUDA_ERROR_NOT_READY;
  return trace("wait"), CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  require(checked(event)->reached != nullptr, "waited for an event that was never recorded");
  enqueue(stream, [reached = event->reached] {
    while (!*reached) nap(50);
  });
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  // Parsing is slow, and every rank loads the same text.
  static std::mutex guard;
  static auto& parsed = *new std::map<std::string, decltype(parse_ptx(""))>;
  std::lock_guard lock(guard);
  auto& kernels = parsed[static_cast<const char*>(image)];
  if (kernels.empty()) kernels = parse_ptx(static_cast<const char*>(image));
  (*module = new CUmod_st)->gpu = current_gpu();
  for (auto& [name, kernel] : kernels) (*module)->functions[name] = {*module, kernel, name};
  opened("modules", 1);
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  require(module->open && module->gpu == current_gpu(), "unloaded a module twice, or in another context");
  require(module->pending == 0, "unloaded a module whose kernel is pending");
  module->open = false;
  opened("modules", -1);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  auto found = module->functions.find(name);
  if (found == module->functions.end()) return CUDA_ERROR_NOT_FOUND;
  return *function = &found->second, CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                        unsigned threads_y, unsigned threads_z, unsigned shared_bytes, CUstream stream,
                        void** arguments, void** extra) {
  const int gpu = current_gpu();
  require(function->module->open && function->module->gpu == gpu && gpu_of(stream) == gpu, "a launch across contexts");
  require(blocks > 0 && blocks < 1u << 31 && threads > 0 && threads <= 1024, "a grid that CUDA refuses");
  require(blocks_y * blocks_z * threads_y * threads_z == 1 && !shared_bytes && !extra,
          "a launch that the double lacks");
  auto* first = static_cast<const uint8_t*>(arguments[0]);
  function->module->pending++;
  trace("kernel " + function->name);
  enqueue(stream, [=, file = trace_file(), argument = std::vector(first, first + argument_bytes(*function->kernel))] {
    const uint64_t wide_bytes = run_kernel(*function->kernel, gpu, blocks, threads, argument);
    if (wide_bytes > 0) trace("wide " + std::to_string(wide_bytes), file);
    function->module->pending--;
  });
  return CUDA_SUCCESS;
}
