// What the backend needs besides the bindings: to sleep on a descriptor, and the quick calls of messages.cpp.
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <thread>

#include "messages.hpp"
#include "runtime.hpp"

namespace tutti {
namespace {

// Returns once the descriptor is readable, or after some milliseconds.
void block(const Napi::CallbackInfo& info) {
  pollfd watched{from_js<int>(info[0]), POLLIN, 0};
  const auto nanoseconds = static_cast<int64_t>(1e6 * from_js<double>(info[1]));
  const timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  ppoll(&watched, 1, &limit, nullptr);
}

// Tells the event loop when a descriptor is readable, once for each `arm`. It never keeps the loop alive.
class Watcher {
 public:
  // Takes the descriptor and the callback. Returns the watcher's address, which is valid until `stop`.
  static Napi::Value start(const Napi::CallbackInfo& info) {
    auto* watcher = new Watcher(from_js<int>(info[0]));
    const auto name = Napi::String::New(info.Env(), "tutti ucx");
    if (watcher->watched_ < 0 || watcher->requests_ < 0 ||
        napi_create_threadsafe_function(info.Env(), info[1], nullptr, name, 0, 1, watcher, finalize, nullptr, nullptr,
                                        &watcher->wake_) != napi_ok) {
      delete watcher;
      Napi::Error::New(info.Env(), "there are no descriptors left to watch UCX with").ThrowAsJavaScriptException();
      return {};
    }
    napi_unref_threadsafe_function(info.Env(), watcher->wake_);
    watcher->thread_ = std::thread([watcher] { watcher->run(); });
    return to_js(info.Env(), watcher);
  }

  static void arm(const Napi::CallbackInfo& info) { eventfd_write(from_js<Watcher*>(info[0])->requests_, 1); }

  static void stop(const Napi::CallbackInfo& info) {
    auto* watcher = from_js<Watcher*>(info[0]);
    watcher->join();
    napi_release_threadsafe_function(watcher->wake_, napi_tsfn_abort);
  }

 private:
  static constexpr eventfd_t kStop = eventfd_t{1} << 48;

  // The watcher duplicates the descriptor, so that its own stays valid whenever UCX closes the original.
  explicit Watcher(int descriptor)
      : watched_(fcntl(descriptor, F_DUPFD_CLOEXEC, 0)), requests_(eventfd(0, EFD_CLOEXEC)) {}

  ~Watcher() {
    join();
    close(watched_);
    close(requests_);
  }

  // Node calls this after `stop`, and also when the thread that started the watcher ends.
  static void finalize(napi_env, void* watcher, void*) { delete static_cast<Watcher*>(watcher); }

  void join() {
    if (!thread_.joinable()) return;
    eventfd_write(requests_, kStop);
    thread_.join();
  }

  void run() {
    for (bool armed = false;;) {
      pollfd both[] = {{requests_, POLLIN, 0}, {watched_, POLLIN, 0}};
      if (poll(both, armed ? 2 : 1, -1) < 0) continue;
      eventfd_t count = 0;
      if (both[0].revents != 0 && eventfd_read(requests_, &count) == 0 && count >= kStop) return;
      armed = both[1].revents == 0;
      if (!armed && napi_call_threadsafe_function(wake_, nullptr, napi_tsfn_nonblocking) != napi_ok) return;
    }
  }

  const int watched_;
  const int requests_;
  napi_threadsafe_function wake_ = nullptr;
  std::thread thread_;
};

Napi::Object start(Napi::Env env, Napi::Object exports) {
  exports["block"] = Napi::Function::New<block>(env);
  exports["startWatcher"] = Napi::Function::New<Watcher::start>(env);
  exports["armWatcher"] = Napi::Function::New<Watcher::arm>(env);
  exports["stopWatcher"] = Napi::Function::New<Watcher::stop>(env);
  napi_value open = nullptr;
  napi_create_function(env, "openMessages", NAPI_AUTO_LENGTH, open_messages, nullptr, &open);
  exports["openMessages"] = open;
  return export_runtime(env, exports);
}

}  // namespace
}  // namespace tutti

using tutti::start;
NODE_API_MODULE(addon, start)
