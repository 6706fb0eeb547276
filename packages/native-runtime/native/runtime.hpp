// The templates that the generated glue is built from. Its arguments have been checked in TypeScript, and arrive as
// numbers.
#pragma once

#include <napi.h>

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <type_traits>
#include <utility>

namespace tutti {

// A record that is passed by value. The generator refuses those that an ABI would pass in floating-point registers.
template <size_t Size, size_t Alignment>
struct ByValue {
  alignas(Alignment) uint8_t bytes[Size];
};

// Returns a number, or the low 64 bits of a bigint.
inline uint64_t word_of(napi_env env, napi_value value) {
  int64_t number = 0;
  bool lossless;
  if (napi_get_value_int64(env, value, &number) != napi_ok) napi_get_value_bigint_int64(env, value, &number, &lossless);
  return static_cast<uint64_t>(number);
}

template <class T>
T from_js(const Napi::Value& value) {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(value.As<Napi::Number>().DoubleValue());
  } else if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<T>(word_of(value.Env(), value));
  } else if constexpr (std::is_class_v<T>) {
    return *from_js<const T*>(value);
  } else {
    return static_cast<T>(word_of(value.Env(), value));
  }
}

// A pointer is signed, because UCX returns small negative ones as statuses.
template <class T>
Napi::Value to_js(Napi::Env env, T value) {
  if constexpr (std::is_pointer_v<T>) {
    const int64_t address = reinterpret_cast<intptr_t>(value);
    if (address < (int64_t{1} << 53)) return Napi::Number::New(env, static_cast<double>(address));
    return Napi::BigInt::New(env, address);
  } else if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    return Napi::BigInt::New(env, value);
  } else {
    return Napi::Number::New(env, value);
  }
}

template <class Signature>
struct Invoker;

template <class Result, class... Params>
struct Invoker<Result(Params...)> {
  template <size_t... I>
  static Napi::Value spread(const Napi::CallbackInfo& info, std::index_sequence<I...>) {
    const auto function = reinterpret_cast<Result (*)(Params...)>(info.Data());
    if constexpr (std::is_void_v<Result>) {
      function(from_js<Params>(info[I])...);
      return info.Env().Undefined();
    } else {
      return to_js(info.Env(), function(from_js<Params>(info[I])...));
    }
  }

  static napi_value call(napi_env env, napi_callback_info info) {
    return spread(Napi::CallbackInfo(env, info), std::index_sequence_for<Params...>());
  }
};

// Each generated file lists its symbols and its trampolines in a static one of these.
struct Glue {
  struct Function {
    const char* symbol;
    napi_callback invoke;
  };
  struct Trampoline {
    const char* name;
    void* address;
  };
  Glue(std::initializer_list<Function> functions, std::initializer_list<Trampoline> trampolines);
};

// An argument of a callback: a word, and what must be copied before the callback returns.
struct Argument {
  uint64_t word;
  const void* data;
  uint64_t length;
  bool copied;
};

template <class T>
Argument word(T value) {
  Argument argument{};
  std::memcpy(&argument.word, &value, sizeof value);
  return argument;
}

inline Argument copy(const void* data, uint64_t length) { return {0, data, length, true}; }

template <class T>
T field(const void* record, size_t offset) {
  T value;
  std::memcpy(&value, static_cast<const uint8_t*>(record) + offset, sizeof value);
  return value;
}

// Queues a callback for the thread that registered it, if that is still running. Any thread may call it.
void post(void* token, std::initializer_list<Argument> arguments);

void export_libraries(Napi::Env env, Napi::Object exports);
void export_memory(Napi::Env env, Napi::Object exports);
void export_callbacks(Napi::Env env, Napi::Object exports);

// The addon's own source calls this as it starts.
inline Napi::Object export_runtime(Napi::Env env, Napi::Object exports) {
  export_memory(env, exports);
  export_libraries(env, exports);
  // Cleanup hooks run last first, so the queue is closed before the libraries' objects are destroyed.
  export_callbacks(env, exports);
  return exports;
}

}  // namespace tutti
