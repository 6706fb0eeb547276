// The queue of callbacks that each JavaScript thread has. callbacks.ts gives the layout of an entry.
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime.hpp"

namespace tutti {
namespace {

struct Queue {
  uint32_t id;
  std::thread::id thread;
  int32_t* flag;
  Napi::Reference<Napi::Int32Array> flag_reference;
  napi_threadsafe_function wake = nullptr;
  std::vector<uint8_t> entries;
};

// A library's thread may call back while the process exits, so these are never destroyed.
std::mutex& queues_mutex = *new std::mutex;
std::map<uint32_t, Queue*>& queues = *new std::map<uint32_t, Queue*>;
uint32_t last_id = 0;

void stop_waking(napi_env, void* id, void*) {
  const std::lock_guard<std::mutex> lock(queues_mutex);
  const auto found = queues.find(static_cast<uint32_t>(reinterpret_cast<uintptr_t>(id)));
  if (found != queues.end()) found->second->wake = nullptr;
}

Napi::Value listen(const Napi::CallbackInfo& info) {
  auto& queue = *static_cast<Queue*>(info.Data());
  napi_threadsafe_function wake = nullptr;
  void* id = reinterpret_cast<void*>(uintptr_t{queue.id});
  const auto name = Napi::String::New(info.Env(), "tutti callbacks");
  napi_create_threadsafe_function(info.Env(), info[0], nullptr, name, 1, 1, id, stop_waking, nullptr, nullptr, &wake);
  if (wake != nullptr) napi_unref_threadsafe_function(info.Env(), wake);
  const std::lock_guard<std::mutex> lock(queues_mutex);
  queue.wake = wake;
  return Napi::Number::New(info.Env(), queue.id);
}

Napi::Value take_queued(const Napi::CallbackInfo& info) {
  auto& queue = *static_cast<Queue*>(info.Data());
  std::vector<uint8_t> entries;
  {
    const std::lock_guard<std::mutex> lock(queues_mutex);
    entries.swap(queue.entries);
    __atomic_store_n(queue.flag, 0, __ATOMIC_RELAXED);
  }
  auto taken = Napi::ArrayBuffer::New(info.Env(), entries.size());
  if (!taken.IsEmpty() && !entries.empty()) std::memcpy(taken.Data(), entries.data(), entries.size());
  return taken;
}

void close_queue(Queue* queue) {
  const std::lock_guard<std::mutex> lock(queues_mutex);
  queues.erase(queue->id);
  delete queue;
}

constexpr uint64_t padded(uint64_t bytes) { return (bytes + 7) & ~uint64_t{7}; }

}  // namespace

void post(void* token, std::initializer_list<Argument> arguments) {
  const auto bits = reinterpret_cast<uint64_t>(token);
  const std::lock_guard<std::mutex> lock(queues_mutex);
  const auto found = queues.find(static_cast<uint32_t>(bits >> 32));
  if (found == queues.end()) return;
  Queue& queue = *found->second;

  uint32_t offset = 8 + 16 * static_cast<uint32_t>(arguments.size());
  uint64_t length = offset;
  for (const Argument& argument : arguments) length += padded(argument.length);
  if (length > UINT32_MAX) return;
  queue.entries.resize(queue.entries.size() + length);
  uint8_t* entry = queue.entries.data() + queue.entries.size() - length;
  const uint32_t head[] = {static_cast<uint32_t>(length), static_cast<uint32_t>(bits)};
  std::memcpy(entry, head, 8);
  uint8_t* next = entry + 8;
  for (const Argument& argument : arguments) {
    const bool copied = argument.copied && (argument.data != nullptr || argument.length == 0);
    const uint32_t span[] = {copied ? offset : 0, static_cast<uint32_t>(argument.length)};
    std::memcpy(next, &argument.word, 8);
    std::memcpy(next + 8, span, 8);
    if (copied && argument.length > 0) std::memcpy(entry + offset, argument.data, argument.length);
    offset += static_cast<uint32_t>(padded(argument.length));
    next += 16;
  }

  __atomic_store_n(queue.flag, 1, __ATOMIC_RELEASE);
  if (queue.wake == nullptr || std::this_thread::get_id() == queue.thread) return;
  if (napi_call_threadsafe_function(queue.wake, nullptr, napi_tsfn_nonblocking) == napi_closing) queue.wake = nullptr;
}

void export_callbacks(Napi::Env env, Napi::Object exports) {
  auto flag = Napi::Int32Array::New(env, 1);
  if (flag.IsEmpty()) return;
  auto* queue = new Queue{0, std::this_thread::get_id(), flag.Data(), Napi::Persistent(flag), nullptr, {}};
  {
    const std::lock_guard<std::mutex> lock(queues_mutex);
    queue->id = ++last_id;
    queues[queue->id] = queue;
  }
  env.AddCleanupHook(close_queue, queue);
  exports["queued"] = flag;
  exports["listen"] = Napi::Function::New<listen>(env, "listen", queue);
  exports["takeQueued"] = Napi::Function::New<take_queued>(env, "takeQueued", queue);
}

}  // namespace tutti
