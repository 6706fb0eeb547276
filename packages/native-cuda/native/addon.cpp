#include <cstdlib>

#include "runtime.hpp"

// A worker's process.env is a copy, which NCCL does not see.
static void set_default(const Napi::CallbackInfo& info) {
  setenv(info[0].ToString().Utf8Value().c_str(), info[1].ToString().Utf8Value().c_str(), 0);
}

static Napi::Object start(Napi::Env env, Napi::Object exports) {
  exports.Set("setDefault", Napi::Function::New(env, set_default));
  return tutti::export_runtime(env, exports);
}

NODE_API_MODULE(addon, start)
