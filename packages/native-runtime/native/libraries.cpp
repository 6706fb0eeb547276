// Loads libraries, finds their symbols, and destroys what a thread leaves behind.
#include <dlfcn.h>
#include <signal.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <string>

#include "runtime.hpp"

namespace tutti {
namespace {

struct Registry {
  std::map<std::string, napi_callback> invokers;
  std::map<std::string, void*> trampolines;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

// UCX installs handlers as it loads. Its handler of SIGSEGV would turn a WebAssembly trap into a crash,
// so this guard puts the earlier handlers back.
class SignalGuard {
 public:
  SignalGuard() {
    sigaltstack(nullptr, &stack_);
    for (int signal = 1; signal < SIGRTMIN; signal++) sigaction(signal, nullptr, &actions_[signal]);
  }

  ~SignalGuard() {
    for (int signal = 1; signal < SIGRTMIN; signal++) {
      struct sigaction now{};
      sigaction(signal, nullptr, &now);
      if (now.sa_handler != actions_[signal].sa_handler) sigaction(signal, &actions_[signal], nullptr);
    }
    sigaltstack(&stack_, nullptr);
  }

 private:
  struct sigaction actions_[NSIG]{};
  stack_t stack_{};
};

// Sets an environment variable for the life of this object, unless the user has set it. This is done in C++ because a
// worker's process.env would not reach the library.
class DefaultVariable {
 public:
  DefaultVariable(std::string name, const std::string& value) : name_(std::move(name)) {
    added_ = !name_.empty() && std::getenv(name_.c_str()) == nullptr && setenv(name_.c_str(), value.c_str(), 0) == 0;
  }

  ~DefaultVariable() {
    if (added_) unsetenv(name_.c_str());
  }

 private:
  const std::string name_;
  bool added_;
};

// Takes the path, and the name and value of a variable that the library reads as it loads.
Napi::Value open(const Napi::CallbackInfo& info) {
  static std::mutex loading;
  const std::lock_guard<std::mutex> lock(loading);
  const std::string path = info[0].As<Napi::String>();
  constexpr int kFlags = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;
  void* library = dlopen(path.c_str(), kFlags | RTLD_NOLOAD);
  if (library == nullptr) {
    const SignalGuard guard;
    const DefaultVariable variable(info[1].As<Napi::String>(), info[2].As<Napi::String>());
    library = dlopen(path.c_str(), kFlags);
  }
  if (library != nullptr) return to_js(info.Env(), library);
  Napi::Error::New(info.Env(), dlerror()).ThrowAsJavaScriptException();
  return {};
}

Napi::Value bind(const Napi::CallbackInfo& info) {
  const std::string name = info[1].As<Napi::String>();
  void* symbol = dlsym(from_js<void*>(info[0]), name.c_str());
  const auto found = registry().invokers.find(name);
  if (symbol == nullptr || found == registry().invokers.end()) return info.Env().Undefined();
  napi_value function = nullptr;
  napi_create_function(info.Env(), name.c_str(), name.size(), found->second, symbol, &function);
  return {info.Env(), function};
}

Napi::Value trampoline(const Napi::CallbackInfo& info) {
  const auto found = registry().trampolines.find(info[0].As<Napi::String>());
  return to_js(info.Env(), found == registry().trampolines.end() ? nullptr : found->second);
}

// The objects that a thread has not released, in the order in which they were made. They are destroyed last first.
struct OpenObjects {
  std::map<uint64_t, std::pair<void (*)(void*), void*>> entries;
  uint64_t last = 0;
};

Napi::Value at_exit(const Napi::CallbackInfo& info) {
  auto& objects = *static_cast<OpenObjects*>(info.Data());
  void* destroy = dlsym(from_js<void*>(info[0]), info[1].As<Napi::String>().Utf8Value().c_str());
  objects.entries[++objects.last] = {reinterpret_cast<void (*)(void*)>(destroy), from_js<void*>(info[2])};
  return Napi::Number::New(info.Env(), static_cast<double>(objects.last));
}

void cancel_at_exit(const Napi::CallbackInfo& info) {
  static_cast<OpenObjects*>(info.Data())->entries.erase(from_js<uint64_t>(info[0]));
}

void destroy_objects(OpenObjects* objects) {
  for (auto entry = objects->entries.rbegin(); entry != objects->entries.rend(); ++entry) {
    if (entry->second.first != nullptr) entry->second.first(entry->second.second);
  }
  delete objects;
}

}  // namespace

Glue::Glue(std::initializer_list<Function> functions, std::initializer_list<Trampoline> trampolines) {
  for (const Function& function : functions) registry().invokers[function.symbol] = function.invoke;
  for (const Trampoline& one : trampolines) registry().trampolines[one.name] = one.address;
}

void export_libraries(Napi::Env env, Napi::Object exports) {
  auto* objects = new OpenObjects;
  env.AddCleanupHook(destroy_objects, objects);
  exports["open"] = Napi::Function::New<open>(env);
  exports["bind"] = Napi::Function::New<bind>(env);
  exports["trampoline"] = Napi::Function::New<trampoline>(env);
  exports["atExit"] = Napi::Function::New<at_exit>(env, "atExit", objects);
  exports["cancelAtExit"] = Napi::Function::New<cancel_at_exit>(env, "cancelAtExit", objects);
}

}  // namespace tutti
