// The system calls that Node lacks. Each returns a descriptor or 0, or else the negated number of its error.
#include <fcntl.h>
#include <napi.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "fence.hpp"

namespace tutti {
namespace {

Napi::Value outcome(const Napi::CallbackInfo& info, long result) {
  return Napi::Number::New(info.Env(), result < 0 ? -errno : result);
}

// Takes a length. The file has no name, takes pages only as they are touched, and ends with its last user.
Napi::Value create_file(const Napi::CallbackInfo& info) {
  const int file = syscall(SYS_memfd_create, "tutti-heap", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  // The file's length is sealed, because touching the heap would be a bus error if the file were shortened.
  if (file < 0 || (fchmod(file, 0600) == 0 && ftruncate(file, info[0].As<Napi::Number>().Int64Value()) == 0 &&
                   fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0))
    return outcome(info, file);
  const auto error = outcome(info, -1);
  close(file);
  return error;
}

// Takes a view of the first byte of a WebAssembly memory, its length and a file, whose pages replace the memory's.
Napi::Value map(const Napi::CallbackInfo& info) {
  void* address = info[0].As<Napi::Uint8Array>().Data();
  const size_t bytes = info[1].As<Napi::Number>().Int64Value();
  if (mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, info[2].As<Napi::Number>(), 0) == MAP_FAILED)
    return outcome(info, -1);
  // A core dump would give memory to every untouched page.
  madvise(address, bytes, MADV_DONTDUMP);
  return outcome(info, 0);
}

// Takes views of the first bytes of a heap and of another WebAssembly memory, and their length. The second gets the
// heap's pages too. An old length of 0 asks for that, and needs no descriptor.
Napi::Value map_again(const Napi::CallbackInfo& info) {
  void* address = info[1].As<Napi::Uint8Array>().Data();
  const size_t bytes = info[2].As<Napi::Number>().Int64Value();
  void* mapped = mremap(info[0].As<Napi::Uint8Array>().Data(), 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, address);
  return outcome(info, mapped == MAP_FAILED ? -1 : 0);
}

// Takes an Int32Array, which gets the end to read and the end to write.
Napi::Value make_pipe(const Napi::CallbackInfo& info) {
  return outcome(info, pipe2(info[0].As<Napi::Int32Array>().Data(), O_CLOEXEC | O_NONBLOCK));
}

// Takes a path, and whether to write too. Unlike one from `fs`, the descriptor is not closed for a worker that ends.
Napi::Value open_file(const Napi::CallbackInfo& info) {
  const int access = info[1].As<Napi::Boolean>() ? O_RDWR : O_RDONLY;
  return outcome(info, open(info[0].As<Napi::String>().Utf8Value().c_str(), access | O_CLOEXEC | O_NONBLOCK));
}

Napi::Value close_file(const Napi::CallbackInfo& info) { return outcome(info, close(info[0].As<Napi::Number>())); }

// Takes an Int32Array of `pollfd`s, two words each, and milliseconds. Returns how many are ready.
Napi::Value poll_files(const Napi::CallbackInfo& info) {
  auto words = info[0].As<Napi::Int32Array>();
  const auto nanoseconds = static_cast<int64_t>(1e6 * info[1].As<Napi::Number>().DoubleValue());
  const timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  return outcome(info, ppoll(reinterpret_cast<pollfd*>(words.Data()), words.ElementLength() / 2, &limit, nullptr));
}

// Takes a pipe, and discards what it holds.
Napi::Value drain(const Napi::CallbackInfo& info) {
  char bytes[256];
  return outcome(info, read(info[0].As<Napi::Number>(), bytes, sizeof bytes));
}

// Takes a pipe, and writes a byte to it.
Napi::Value ring(const Napi::CallbackInfo& info) { return outcome(info, write(info[0].As<Napi::Number>(), "", 1)); }

Napi::Value thread_id(const Napi::CallbackInfo& info) { return outcome(info, syscall(SYS_gettid)); }

// Takes the ids of a process and of one of its threads, and a signal.
Napi::Value signal_thread(const Napi::CallbackInfo& info) {
  const auto number = [&info](size_t index) { return info[index].As<Napi::Number>().Int32Value(); };
  return outcome(info, syscall(SYS_tgkill, number(0), number(1), number(2)));
}

// Returns the signal that fences this thread.
Napi::Value listen_for_fences(const Napi::CallbackInfo& info) { return outcome(info, fence::listen()); }

void drop_guard(void* guard) {
  fence::remove(static_cast<fence::Guard*>(guard));
  delete static_cast<fence::Guard*>(guard);
}

// Takes a view of a heap's first byte, and the offset of this thread's `writing` word. Returns a function to call
// once, before the heap is let go. A worker that is terminated needs no such call.
Napi::Value guard(const Napi::CallbackInfo& info) {
  uint8_t* heap = info[0].As<Napi::Uint8Array>().Data();
  auto* added =
      new fence::Guard{heap, reinterpret_cast<uint32_t*>(heap + info[1].As<Napi::Number>().Uint32Value()), {}};
  fence::add(added);
  napi_add_env_cleanup_hook(info.Env(), drop_guard, added);
  return Napi::Function::New(info.Env(), [added](const Napi::CallbackInfo& call) {
    napi_remove_env_cleanup_hook(call.Env(), drop_guard, added);
    drop_guard(added);
  });
}

// Takes a view of a heap's first byte, and the offset of a fence that this thread has left.
void unfence(const Napi::CallbackInfo& info) {
  fence::lift(info[0].As<Napi::Uint8Array>().Data(), info[1].As<Napi::Number>().Uint32Value());
}

Napi::Object start(Napi::Env env, Napi::Object exports) {
  exports["createFile"] = Napi::Function::New<create_file>(env);
  exports["map"] = Napi::Function::New<map>(env);
  exports["mapAgain"] = Napi::Function::New<map_again>(env);
  exports["makePipe"] = Napi::Function::New<make_pipe>(env);
  exports["open"] = Napi::Function::New<open_file>(env);
  exports["close"] = Napi::Function::New<close_file>(env);
  exports["poll"] = Napi::Function::New<poll_files>(env);
  exports["drain"] = Napi::Function::New<drain>(env);
  exports["ring"] = Napi::Function::New<ring>(env);
  exports["threadId"] = Napi::Function::New<thread_id>(env);
  exports["signal"] = Napi::Function::New<signal_thread>(env);
  exports["listenForFences"] = Napi::Function::New<listen_for_fences>(env);
  exports["guard"] = Napi::Function::New<guard>(env);
  exports["unfence"] = Napi::Function::New<unfence>(env);
  return exports;
}

}  // namespace
}  // namespace tutti

using tutti::start;
NODE_API_MODULE(addon, start)
