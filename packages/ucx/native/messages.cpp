// Sends and receives UCX's active messages, each in one call. The generated bindings do the same with checks that take
// longer than a short message does. Nothing here is checked, and src/ucp/native.ts describes the arguments.
#include "messages.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "runtime.hpp"

namespace tutti {
namespace {

// These follow ucp.h, which the addon is built without. UCX only ever adds fields at the end, behind a bit of the mask.
struct RequestParam {
  static constexpr uint32_t kDatatype = 1 << 3, kFlags = 1 << 4, kMemoryType = 1 << 6, kMemh = 1 << 8;
  uint32_t mask = kFlags | kMemoryType;
  uint32_t flags = 0;
  void *request = nullptr, *callback = nullptr;
  uint64_t datatype = 0;
  void *user_data = nullptr, *reply_buffer = nullptr;
  int host_memory = 0;
  void *recv_info = nullptr, *memh = nullptr;
};
struct HandlerParam {
  uint64_t mask;
  unsigned id;
  uint32_t flags;
  int8_t (*callback)(void*, const void*, size_t, void*, size_t, const uint64_t*);
  void* argument;
};
struct Piece {
  void* data;
  size_t length;
};
constexpr uint64_t kIovDatatype = 2, kIsRendezvous = 1 << 17, kAllHandlerFields = 15;
constexpr int8_t kOk = 0, kInProgress = 1;

constexpr unsigned kMessageId = 1;
constexpr size_t kMostPieces = 3;

// What UCX reads of a send until it is over, besides the data.
struct Envelope {
  uint32_t header[2];
  Piece pieces[kMostPieces];
};

// What JavaScript is told of a message, before the first of its bytes.
struct Arrival {
  uint32_t header[2];
  double length;
  double descriptor;
};

// The state of one worker's messages. It lasts as long as its thread, as UCX and the functions made from it keep its
// address.
struct Messages {
  void* worker;
  void* (*send)(void*, unsigned, const void*, size_t, const void*, size_t, const RequestParam*);
  void* (*read)(void*, void*, void*, size_t, const RequestParam*);
  void (*release)(void*, void*);
  int8_t (*status_of)(void*);
  void (*free_request)(void*);
  napi_env env;
  napi_ref arrived;
  Piece inbox;
  // The body of the message that JavaScript is being told of.
  const char* body;
};

template <size_t Count>
struct Arguments {
  Arguments(napi_env env, napi_callback_info info) : env(env) {
    napi_get_cb_info(env, info, &count, values, nullptr, reinterpret_cast<void**>(&messages));
  }
  uint64_t word(size_t i) const { return word_of(env, values[i]); }
  void* pointer(size_t i) const { return reinterpret_cast<void*>(word(i)); }
  Piece bytes(size_t i) const {
    Piece piece{};
    napi_get_typedarray_info(env, values[i], nullptr, &piece.length, &piece.data, nullptr, nullptr);
    return piece;
  }

  napi_env env;
  size_t count = Count;
  napi_value values[Count];
  Messages* messages;
};

void use_registration(RequestParam& param, void* memh) {
  param.memh = memh;
  if (memh != nullptr) param.mask |= RequestParam::kMemh;
}

// UCX calls it only from ucp_worker_progress, and so on the thread of the JavaScript that called that.
int8_t receive(void* argument, const void* header, size_t header_length, void* body, size_t length,
               const uint64_t* attributes) {
  auto& messages = *static_cast<Messages*>(argument);
  if (messages.arrived == nullptr || header_length != sizeof Arrival::header) return kOk;
  const bool is_rendezvous = (*attributes & kIsRendezvous) != 0;
  auto* arrival = static_cast<Arrival*>(messages.inbox.data);
  std::memcpy(arrival->header, header, header_length);
  arrival->length = static_cast<double>(length);
  arrival->descriptor = is_rendezvous ? static_cast<double>(reinterpret_cast<uintptr_t>(body)) : 0;
  if (!is_rendezvous) std::memcpy(arrival + 1, body, std::min(length, messages.inbox.length - sizeof(Arrival)));
  messages.body = static_cast<const char*>(body);
  napi_value arrived;
  napi_get_reference_value(messages.env, messages.arrived, &arrived);
  const bool is_told = napi_call_function(messages.env, arrived, arrived, 0, nullptr, nullptr) == napi_ok;
  return is_rendezvous && is_told ? kInProgress : kOk;
}

napi_value send(napi_env env, napi_callback_info info) {
  const Arguments<4 + kMostPieces> given(env, info);
  auto& [header, pieces] = *static_cast<Envelope*>(given.bytes(1).data);
  RequestParam param;
  param.flags = given.word(2);
  use_registration(param, given.pointer(3));
  const size_t count = std::min(given.count - 4, kMostPieces);
  for (size_t i = 0; i < count; i++) pieces[i] = given.bytes(4 + i);
  Piece body = pieces[0];
  if (count > 1) {
    param.mask |= RequestParam::kDatatype;
    param.datatype = kIovDatatype;
    body = {pieces, count};
  }
  return to_js(
      env, given.messages->send(given.pointer(0), kMessageId, header, sizeof header, body.data, body.length, &param));
}

napi_value copy_body(napi_env env, napi_callback_info info) {
  const Arguments<3> given(env, info);
  const Piece into = given.bytes(0);
  std::memcpy(into.data, given.messages->body + given.word(1), std::min<size_t>(into.length, given.word(2)));
  return nullptr;
}

napi_value read(napi_env env, napi_callback_info info) {
  const Arguments<3> given(env, info);
  const Piece into = given.bytes(1);
  RequestParam param;
  use_registration(param, given.pointer(2));
  return to_js(env, given.messages->read(given.messages->worker, given.pointer(0), into.data, into.length, &param));
}

napi_value decline(napi_env env, napi_callback_info info) {
  const Arguments<1> given(env, info);
  given.messages->release(given.messages->worker, given.pointer(0));
  return nullptr;
}

napi_value test(napi_env env, napi_callback_info info) {
  const Arguments<1> given(env, info);
  void* request = given.pointer(0);
  const int8_t status = given.messages->status_of(request);
  if (status != kInProgress) given.messages->free_request(request);
  return to_js(env, status);
}

void forget(Messages* messages) {
  if (messages->arrived != nullptr) napi_delete_reference(messages->env, messages->arrived);
  messages->arrived = nullptr;
}

napi_value stop(napi_env env, napi_callback_info info) {
  forget(Arguments<1>(env, info).messages);
  return nullptr;
}

template <class Function>
void find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
}

}  // namespace

napi_value open_messages(napi_env env, napi_callback_info info) {
  const Arguments<4> given(env, info);
  void* library = given.pointer(0);
  auto* messages = new Messages{};
  messages->worker = given.pointer(1);
  messages->env = env;
  messages->inbox = given.bytes(2);
  napi_create_reference(env, given.values[3], 1, &messages->arrived);
  // This hook runs before the one that destroys a worker which was left open, and that worker is never polled again.
  Napi::Env(env).AddCleanupHook([messages] {
    forget(messages);
    delete messages;
  });
  find(library, "ucp_am_send_nbx", messages->send);
  find(library, "ucp_am_recv_data_nbx", messages->read);
  find(library, "ucp_am_data_release", messages->release);
  find(library, "ucp_request_check_status", messages->status_of);
  find(library, "ucp_request_free", messages->free_request);
  int8_t (*set_handler)(void*, const HandlerParam*);
  find(library, "ucp_worker_set_am_recv_handler", set_handler);
  const HandlerParam handler{kAllHandlerFields, kMessageId, 0, receive, messages};

  auto functions = Napi::Object::New(env);
  functions["status"] = to_js(env, set_handler(messages->worker, &handler));
  const std::pair<const char*, napi_callback> all[] = {{"send", send},       {"copyBody", copy_body}, {"read", read},
                                                       {"decline", decline}, {"test", test},          {"stop", stop}};
  for (const auto& [name, callback] : all) {
    napi_value function = nullptr;
    napi_create_function(env, name, NAPI_AUTO_LENGTH, callback, messages, &function);
    napi_set_named_property(env, functions, name, function);
  }
  return functions;
}

}  // namespace tutti
