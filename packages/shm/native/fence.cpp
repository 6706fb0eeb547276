#include "fence.hpp"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace tutti::fence {
namespace {

// As in the kernels' `protocol/fence.hpp`, with offsets into the heap for pointers.
struct Range {
  uint32_t start;
  uint32_t bytes;
  uint64_t moved_to;
};

struct Fence {
  uint32_t voided;
  uint32_t count;

  Range* begin() { return reinterpret_cast<Range*>(this + 1); }
  Range* end() { return begin() + count; }
};

const size_t kPageBytes = sysconf(_SC_PAGESIZE);

// The handler interrupts the thread that changes this list, so each change is a single store. `add` has touched the
// variable before any signal comes, so reading it in the handler allocates nothing.
thread_local Guard* guards = nullptr;

// A page of the heap holds one rank's memory only, so rounding takes nothing of this process's own.
struct Pages {
  uint8_t* start;
  size_t bytes;

  Pages(uint8_t* heap, const Range& range) {
    const size_t first = range.start / kPageBytes, last = (size_t{range.start} + range.bytes - 1) / kPageBytes;
    start = heap + first * kPageBytes;
    bytes = (last + 1 - first) * kPageBytes;
  }
};

// Ends the process when its pages cannot be remapped, as going on would corrupt another rank's data, or this one's.
void end_process() {
  static const char kMessage[] =
      "tutti: this rank was paused while it wrote its peers' memory, and they have gone on without it. "
      "It has no address space left to keep its writes from them, and so must end.\n";
  [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage, sizeof kMessage - 1);
  _exit(1);
}

void divert(uint8_t* heap, Range& range) {
  const Pages pages(heap, range);
  // An old length of 0 asks for a second mapping of the same shared pages, which needs no descriptor.
  void* second = mremap(pages.start, 0, pages.bytes, MREMAP_MAYMOVE);
  constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  if (second == MAP_FAILED || mmap(pages.start, pages.bytes, PROT_READ | PROT_WRITE, kPrivate, -1, 0) == MAP_FAILED)
    end_process();
  range.moved_to = reinterpret_cast<uintptr_t>(second);
}

void on_signal(int) {
  const int error = errno;
  for (const Guard* guard = guards; guard != nullptr; guard = guard->next) {
    if (*guard->writing == 0) continue;
    Fence& fence = *reinterpret_cast<Fence*>(guard->heap + *guard->writing);
    if (__atomic_load_n(reinterpret_cast<uint32_t*>(guard->heap + fence.voided), __ATOMIC_SEQ_CST) == 0) continue;
    for (Range& range : fence)
      if (__atomic_load_n(&range.bytes, __ATOMIC_SEQ_CST) != 0 && range.moved_to == 0) divert(guard->heap, range);
  }
  errno = error;
}

// Installs the handler on a free real-time signal, because `process.on` cannot take one of those over. Returns the
// signal, or -1 if all of them have handlers.
int install_handler() {
  for (int number = SIGRTMAX; number >= SIGRTMIN; number--) {
    struct sigaction action{};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_handler = on_signal;
    action.sa_flags = SA_RESTART;
    if (sigaction(number, &action, nullptr) == 0) return number;
  }
  return -1;
}

}  // namespace

int listen() {
  static const int number = install_handler();
  if (number < 0) {
    errno = EBUSY;
    return -1;
  }
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, number);
  // On Linux this changes one thread, as `pthread_sigmask` does, and needs no recent C library.
  sigprocmask(SIG_UNBLOCK, &signals, nullptr);
  return number;
}

void add(Guard* guard) {
  guard->next = guards;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  guards = guard;
}

void remove(const Guard* guard) {
  Guard** link = &guards;
  while (*link != guard) link = &(*link)->next;
  *link = guard->next;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

void lift(uint8_t* heap, uint32_t fence) {
  for (Range& range : *reinterpret_cast<Fence*>(heap + fence)) {
    if (range.moved_to == 0) continue;
    const Pages pages(heap, range);
    void* second = reinterpret_cast<void*>(range.moved_to);
    if (mremap(second, pages.bytes, pages.bytes, MREMAP_MAYMOVE | MREMAP_FIXED, pages.start) == MAP_FAILED)
      end_process();
    range.moved_to = 0;
  }
}

}  // namespace tutti::fence
