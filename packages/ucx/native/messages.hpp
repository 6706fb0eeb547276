#pragma once

#include <napi.h>

namespace tutti {

// Sets a worker's handler of active messages, and returns the functions that send and receive them.
napi_value open_messages(napi_env env, napi_callback_info info);

}  // namespace tutti
