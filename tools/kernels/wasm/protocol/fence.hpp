// Fencing: how a failed communicator takes its buffers back from a process that is paused while it writes them.
//
// Before a rank writes its peers' memory, it points its `writing` word at a fence, which lists that memory. A failing
// rank that finds the writer paused voids the communicator and sends the writer a signal. The handler, in the addon of
// @tutti/shm, runs before the writer's next instruction, and maps private pages over the listed ranges. The writer
// finishes on those, sees the halt, and maps the heap's pages back. While nothing fails, this costs two plain stores.
#pragma once

#include "host.hpp"

namespace tutti {

// The addon's `fence.cpp` and wasm-cpu's `gate.ts` have these layouts too.
struct Range {
  const uint8_t* start;
  uint32_t bytes;
  uint64_t moved_to;  // set and read only by the addon
};

struct Fence {
  // The `voided` word of the writer's seat. While it is 0, the handler does nothing.
  const uint32_t* voided;
  uint32_t count;
  Range ranges[];
};

// Undoes what the handler has done to a fence's ranges, if anything.
TUTTI_IMPORT(unfence) void unfence(Fence* fence);

}  // namespace tutti
