#include "runtime.hpp"

static Napi::Object start(Napi::Env env, Napi::Object exports) { return tutti::export_runtime(env, exports); }

NODE_API_MODULE(addon, start)
