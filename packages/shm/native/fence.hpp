// Takes parts of the heap away from a thread that is paused while it writes them. `protocol/fence.hpp`, in the kernels,
// describes the whole exchange.
#pragma once

#include <cstdint>

namespace tutti::fence {

// One heap, as the calling thread uses it. `writing` holds the offset of the fence that the thread is inside, or 0.
struct Guard {
  uint8_t* heap;
  const volatile uint32_t* writing;
  Guard* next;
};

// Readies this thread for the signal that fences it. Returns that signal, or -1 with `errno` set.
int listen();
// Between `add` and `remove`, the signal makes this thread obey the guard's fences.
void add(Guard* guard);
void remove(const Guard* guard);
// Maps the heap's pages back over the ranges of the fence at that offset.
void lift(uint8_t* heap, uint32_t fence);

}  // namespace tutti::fence
