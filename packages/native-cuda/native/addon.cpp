// What this package adds to the generated addon.
#include <dlfcn.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "runtime.hpp"

namespace {

// A worker's process.env is a copy, which NCCL does not see. These two reach the process's own.
Napi::Value get_variable(const Napi::CallbackInfo& info) {
  const char* value = getenv(info[0].ToString().Utf8Value().c_str());
  return value == nullptr ? info.Env().Undefined() : Napi::String::New(info.Env(), value);
}

void set_variable(const Napi::CallbackInfo& info) {
  const std::string name = info[0].ToString();
  if (info[1].IsUndefined())
    unsetenv(name.c_str());
  else
    setenv(name.c_str(), info[1].ToString().Utf8Value().c_str(), 1);
}

std::atomic<int> background_threads{0};

// The libraries' destructors should not run beside a call. The wait is bounded, as a call may wait for a stuck GPU.
void await_background_threads() {
  for (int waited = 0; background_threads > 0 && waited < 2000; waited++)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

// Takes a list of [loaded library, symbol, pointer], and makes those calls in order on a new thread.
// Returns a function that says whether all have returned. Node's own pool would make the process's exit wait for them.
Napi::Value call_in_background(const Napi::CallbackInfo& info) {
  [[maybe_unused]] static const int registered = atexit(await_background_threads);
  const auto list = info[0].As<Napi::Array>();
  std::vector<std::pair<int (*)(void*), void*>> calls;
  for (uint32_t i = 0; i < list.Length(); i++) {
    const auto call = list.Get(i).As<Napi::Array>();
    const std::string path = call.Get(0u).ToString(), name = call.Get(1u).ToString();
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
    void* symbol = library == nullptr ? nullptr : dlsym(library, name.c_str());
    if (symbol == nullptr) {
      Napi::Error::New(info.Env(), path + " has no " + name).ThrowAsJavaScriptException();
      return {};
    }
    calls.emplace_back(reinterpret_cast<int (*)(void*)>(symbol), tutti::from_js<void*>(call.Get(2u)));
  }
  auto returned = std::make_shared<std::atomic<bool>>(false);
  background_threads++;
  std::thread([calls, returned] {
    for (const auto& [function, argument] : calls) function(argument);
    *returned = true;
    background_threads--;
  }).detach();
  return Napi::Function::New(
      info.Env(), [returned](const Napi::CallbackInfo& asked) { return Napi::Boolean::New(asked.Env(), *returned); });
}

Napi::Object start(Napi::Env env, Napi::Object exports) {
  exports.Set("getVariable", Napi::Function::New(env, get_variable));
  exports.Set("setVariable", Napi::Function::New(env, set_variable));
  exports.Set("callInBackground", Napi::Function::New(env, call_in_background));
  return tutti::export_runtime(env, exports);
}

}  // namespace

NODE_API_MODULE(addon, start)
