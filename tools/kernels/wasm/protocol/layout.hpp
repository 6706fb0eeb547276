// What a descriptor's first word says: the collective, the dtype and the op, and so whose bytes go where.
#pragma once

#include "seat.hpp"

namespace tutti {

// Numbered as in core's tables of collectives, dtypes and ops.
enum Collective : uint32_t {
  kAllReduce,
  kReduce,
  kBroadcast,
  kAllGather,
  kGather,
  kScatter,
  kReduceScatter,
  kAllToAll,
  kScan,
  kExclusiveScan,
};
enum class DType {
  k_i8,
  k_u8,
  k_i16,
  k_u16,
  k_i32,
  k_u32,
  k_i64,
  k_u64,
  k_f32,
  k_f64,
  k_f16,
  k_bf16,
  k_f8e4m3,
  k_f8e5m2
};
enum class OpName { k_sum, k_prod, k_min, k_max, k_avg, k_and, k_or, k_xor, k_preMulSum };
enum class Kind { k_fold, k_scan };

constexpr uint32_t kKernels = 14 * 9 * 2;
constexpr uint32_t kUnevenBit = 1 << 30;

TUTTI_INLINE Collective collective_of(uint32_t codes) { return Collective(codes & 0x3f); }
TUTTI_INLINE DType dtype_of(uint32_t codes) { return DType(codes >> 8 & 0xff); }
TUTTI_INLINE OpName op_of(uint32_t codes) { return OpName(codes >> 16 & 0xff); }

constexpr uint32_t kernel_index(Kind kind, DType dtype, OpName op) {
  return (uint32_t(dtype) * 9 + uint32_t(op)) * 2 + uint32_t(kind);
}

// The module has no static data to hold a table, so each table here is packed into the digits of one constant.
TUTTI_INLINE uint32_t log2_bytes(DType dtype) { return 0x00113233221100ull >> (4 * uint32_t(dtype)) & 3; }

enum Trait : uint32_t {
  kReduces = 1,
  kFromRoot = 2,
  kToRoot = 4,
  kSplitsInput = 8,   // the input has a block for each rank
  kJoinsOutput = 16,  // the output has a block from each rank
  kPrefixes = 32,     // a scan
  kUneven = 64,
};

constexpr uint64_t row(Collective collective, uint64_t traits) { return traits << (6 * collective); }

TUTTI_INLINE uint32_t layout_of(uint32_t codes) {
  constexpr uint64_t kTable =
      row(kAllReduce, kReduces) | row(kReduce, kReduces | kToRoot) | row(kBroadcast, kFromRoot) |
      row(kAllGather, kJoinsOutput) | row(kGather, kJoinsOutput | kToRoot) | row(kScatter, kFromRoot | kSplitsInput) |
      row(kReduceScatter, kReduces | kSplitsInput) | row(kAllToAll, kSplitsInput | kJoinsOutput) |
      row(kScan, kReduces | kPrefixes) | row(kExclusiveScan, kReduces | kPrefixes);
  const uint32_t traits = collective_of(codes) > kExclusiveScan ? 0 : kTable >> (6 * collective_of(codes)) & 63;
  return traits | (codes & kUnevenBit ? uint32_t{kUneven} : 0);
}

// The address given for a buffer that this rank does not need in the call.
#define TUTTI_UNUSED (reinterpret_cast<uint8_t*>(1))

// A rank's output is made of the inputs of the ranks from `first_source` up to, but not including, `end_source`.
TUTTI_INLINE uint32_t first_source(const Call& call) { return call.layout & kFromRoot ? call.root : 0; }

TUTTI_INLINE uint32_t end_source(const Seat& seat, uint32_t rank) {
  const Call& call = seat.call;
  if (call.layout & kPrefixes) return collective_of(call.codes) == kScan ? rank + 1 : rank;
  return call.layout & kFromRoot ? call.root + 1 : seat.size;
}

// The byte offset at which block `index` of a buffer starts, and so at which the block before it ends.
TUTTI_INLINE uint64_t start_of(const Call& call, const double* starts, uint32_t index) {
  return call.layout & kUneven ? uint64_t(int64_t(starts[index])) : index * call.block;
}

// How many of `most` bytes, from `offset` on, lie within block `index`.
TUTTI_INLINE uint32_t bytes_within(const Call& call, const double* starts, uint32_t index, uint64_t offset,
                                   uint32_t most) {
  const uint64_t length = start_of(call, starts, index + 1) - start_of(call, starts, index);
  return offset < length ? least<uint64_t>(most, length - offset) : 0;
}

// The block of an input that is for a rank, and the block of an output that is from one.
TUTTI_INLINE uint32_t block_for(const Call& call, uint32_t rank) { return call.layout & kSplitsInput ? rank : 0; }
TUTTI_INLINE uint32_t block_from(const Call& call, uint32_t rank) { return call.layout & kJoinsOutput ? rank : 0; }

TUTTI_INLINE Kernel kernel_of(const Seat& seat, Kind kind) {
  return seat.kernels[kernel_index(kind, dtype_of(seat.call.codes), op_of(seat.call.codes))];
}

}  // namespace tutti
