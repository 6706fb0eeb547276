// Moves between addresses and JavaScript's buffers.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <unordered_set>

#include "runtime.hpp"

namespace tutti {
namespace {

// Node-API cannot stop a buffer from being transferred and then freed. A share of V8's backing store does, so its
// getters are looked up by name. Nothing promises them, so a pin is trusted only if its store shows the buffer's
// own address.
using Pin = std::shared_ptr<void>;
using GetStore = Pin (*)(napi_value);

using GetData = void* (*)(void* store);

template <typename Function>
Function v8_symbol(const char* name) {
  return reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name));
}

struct State {
  double* measured;
  Napi::Reference<Napi::Float64Array> measured_reference;
  std::unordered_set<Pin*> pins;
};

struct View {
  void* data;
  size_t bytes;
  napi_value buffer;
  size_t offset;
};

View view_of(const Napi::Value& value) {
  View view{};
  if (value.IsDataView()) {
    napi_get_dataview_info(value.Env(), value, &view.bytes, &view.data, &view.buffer, &view.offset);
    return view;
  }
  // An element type that this Node-API version has no name for, such as Float16Array, is left as it is set here.
  auto type = static_cast<napi_typedarray_type>(napi_uint16_array);
  napi_get_typedarray_info(value.Env(), value, &type, &view.bytes, &view.data, &view.buffer, &view.offset);
  constexpr size_t kElementBytes[] = {1, 1, 1, 2, 2, 4, 4, 4, 8, 8, 8};
  view.bytes *= static_cast<size_t>(type) < std::size(kElementBytes) ? kElementBytes[type] : 2;
  return view;
}

void measure(const Napi::CallbackInfo& info) {
  const View view = view_of(info[0]);
  double* measured = static_cast<State*>(info.Data())->measured;
  measured[0] = static_cast<double>(reinterpret_cast<uintptr_t>(view.data));
  measured[1] = static_cast<double>(view.bytes);
}

Napi::Value pin(const Napi::CallbackInfo& info) {
  static const GetStore of_plain = v8_symbol<GetStore>("_ZN2v811ArrayBuffer15GetBackingStoreEv");
  static const GetStore of_shared = v8_symbol<GetStore>("_ZN2v817SharedArrayBuffer15GetBackingStoreEv");
  static const GetData data_of = v8_symbol<GetData>("_ZNK2v812BackingStore4DataEv");
  const View view = view_of(info[0]);
  const Napi::Value buffer(info.Env(), view.buffer);
  const GetStore get = buffer.IsArrayBuffer() ? of_plain : of_shared;
  if (get == nullptr || data_of == nullptr || buffer.IsEmpty()) return Napi::Number::New(info.Env(), 0);
  Pin store = get(buffer);
  if (!store || static_cast<char*>(data_of(store.get())) + view.offset != view.data)
    return Napi::Number::New(info.Env(), 0);
  return to_js(info.Env(), *static_cast<State*>(info.Data())->pins.insert(new Pin(std::move(store))).first);
}

void unpin(const Napi::CallbackInfo& info) {
  Pin* held = from_js<Pin*>(info[0]);
  if (static_cast<State*>(info.Data())->pins.erase(held) == 1) delete held;
}

Napi::Value read(const Napi::CallbackInfo& info) {
  auto copy = Napi::ArrayBuffer::New(info.Env(), from_js<size_t>(info[1]));
  if (!copy.IsEmpty() && copy.ByteLength() > 0) std::memcpy(copy.Data(), from_js<void*>(info[0]), copy.ByteLength());
  return copy;
}

Napi::Value read_string(const Napi::CallbackInfo& info) {
  return Napi::String::New(info.Env(), from_js<const char*>(info[0]));
}

Napi::Value wrap(const Napi::CallbackInfo& info) {
  return Napi::ArrayBuffer::New(info.Env(), from_js<void*>(info[0]), from_js<size_t>(info[1]));
}

void detach(const Napi::CallbackInfo& info) { napi_detach_arraybuffer(info.Env(), info[0]); }

// A call has at most one stream, and calls do not nest.
thread_local char* stream_text;
thread_local size_t stream_length;

Napi::Value open_stream(const Napi::CallbackInfo& info) {
  FILE* stream = open_memstream(&stream_text, &stream_length);
  if (stream != nullptr) return to_js(info.Env(), stream);
  Napi::Error::New(info.Env(), "there is no memory for a stream").ThrowAsJavaScriptException();
  return {};
}

Napi::Value close_stream(const Napi::CallbackInfo& info) {
  std::fclose(from_js<FILE*>(info[0]));
  const std::unique_ptr<char, void (*)(void*)> text(stream_text, std::free);
  return Napi::String::New(info.Env(), text.get(), stream_length);
}

// This runs after the libraries' objects have been destroyed, so nothing in this process uses the buffers any more.
void destroy_state(State* state) {
  for (Pin* held : state->pins) delete held;
  delete state;
}

}  // namespace

void export_memory(Napi::Env env, Napi::Object exports) {
  auto measured = Napi::Float64Array::New(env, 2);
  if (measured.IsEmpty()) return;
  auto* state = new State{measured.Data(), Napi::Persistent(measured), {}};
  env.AddCleanupHook(destroy_state, state);
  exports["measured"] = measured;
  exports["measure"] = Napi::Function::New<measure>(env, "measure", state);
  exports["pin"] = Napi::Function::New<pin>(env, "pin", state);
  exports["unpin"] = Napi::Function::New<unpin>(env, "unpin", state);
  exports["read"] = Napi::Function::New<read>(env);
  exports["readString"] = Napi::Function::New<read_string>(env);
  exports["wrap"] = Napi::Function::New<wrap>(env);
  exports["detach"] = Napi::Function::New<detach>(env);
  exports["openStream"] = Napi::Function::New<open_stream>(env);
  exports["closeStream"] = Napi::Function::New<close_stream>(env);
}

}  // namespace tutti
