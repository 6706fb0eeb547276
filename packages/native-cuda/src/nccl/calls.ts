/** The collectives that NCCL has. */
import type { DType } from '@tutti/core';
import type { CollectiveName, DeviceCall, KernelOp } from '@tutti/core/backend';
import type { CUstream } from '../generated/cuda/index.js';
import * as nc from '../generated/nccl/index.js';
import { addressOf } from '../gpu/allocation.js';
import type { CallMemory } from '../gpu/call-memory.js';
import { BYTES_OF } from '../gpu/kernels.js';

const TYPES: Partial<Record<DType, nc.ncclDataType_t>> = {
  ...{
    i8: nc.ncclInt8,
    u8: nc.ncclUint8,
    i32: nc.ncclInt32,
    u32: nc.ncclUint32,
    i64: nc.ncclInt64,
    u64: nc.ncclUint64,
  },
  ...{ f16: nc.ncclFloat16, bf16: nc.ncclBfloat16, f32: nc.ncclFloat32, f64: nc.ncclFloat64 },
};
const OPS: Partial<Record<KernelOp, number>> = {
  sum: nc.ncclSum,
  prod: nc.ncclProd,
  min: nc.ncclMin,
  max: nc.ncclMax,
  avg: nc.ncclAvg,
};
/** The first version of NCCL that has each collective. */
const SINCE: Partial<Record<CollectiveName, number>> = {
  ...{ allReduce: 0, reduce: 0, reduceScatter: 0, broadcast: 0, allGather: 0 },
  ...{ allToAll: 22_800, gather: 22_800, scatter: 22_800 },
};

const isHalf = (dtype: DType): boolean => dtype === 'f16' || dtype === 'bf16';

/**
 * Whether NCCL has the call, with Tutti's arithmetic but for the order of the ranks and the rounding between them.
 * Its min and max drop a NaN, its 8-bit floats lose infinities, and it would round a scalar to 16 bits.
 * Core asks about a reduction of 16-bit floats only when the caller has passed `reproducible: false`.
 */
export function ncclHas(version: number, collective: CollectiveName, dtype: DType, op: KernelOp | undefined): boolean {
  if (version < (SINCE[collective] ?? Infinity)) return false;
  if (op === undefined) return true;
  if (!(dtype in TYPES)) return false;
  if (op === 'min' || op === 'max') return /^[iu]/.test(dtype);
  return op === 'preMulSum' ? !isHalf(dtype) : op in OPS;
}

/**
 * NCCL's average scales each input before it adds, which loses the least numbers and hides an overflow. So it is asked for
 * the sum, which a fold then divides. Only 16-bit floats use NCCL's average, as their sum would overflow more easily.
 */
export const averagesBySum = ({ op, dtype }: DeviceCall): boolean => op === 'avg' && !isHalf(dtype);

function withOp(nccl: nc.Nccl, comm: nc.ncclComm_t, call: DeviceCall, rank: number, use: (op: number) => void): void {
  if (call.op !== 'preMulSum') return use(averagesBySum(call) ? nc.ncclSum : OPS[call.op!]!);
  const op =
    call.scalar === undefined
      ? nccl.ncclRedOpCreatePreMulSum(
          call.scales!.slice(8 * rank, 8 * rank + 8),
          TYPES[call.dtype]!,
          nc.ncclScalarHostImmediate,
          comm,
        )
      : nccl.ncclRedOpCreatePreMulSum(addressOf(call.scalar), TYPES[call.dtype]!, nc.ncclScalarDevice, comm);
  // An op may be destroyed once the call that took it has returned, so none outlives its group, or its communicator.
  try {
    use(op);
  } finally {
    nccl.ncclRedOpDestroy(op, comm);
  }
}

export function issueCall(
  nccl: nc.Nccl,
  comm: nc.ncclComm_t,
  stream: CUstream,
  call: DeviceCall,
  { input, output }: CallMemory,
  rank: number,
): void {
  const { collective, dtype, count, root } = call;
  // NCCL ignores the buffer that a rank does not have, but for the root of a broadcast, which it gets in place.
  const [from, to] = [(input ?? output)!.address, (output ?? input)!.address];
  // Data that is only moved goes as bytes, which serves the dtypes that NCCL lacks.
  const bytes = [from, to, count * BYTES_OF[dtype], nc.ncclUint8] as const;
  if (collective === 'broadcast') nccl.ncclBroadcast(...bytes, root, comm, stream);
  else if (collective === 'gather') nccl.ncclGather(...bytes, root, comm, stream);
  else if (collective === 'scatter') nccl.ncclScatter(...bytes, root, comm, stream);
  else if (collective === 'allGather') nccl.ncclAllGather(...bytes, comm, stream);
  else if (collective === 'allToAll') nccl.ncclAlltoAll(...bytes, comm, stream);
  else {
    withOp(nccl, comm, call, rank, (op) => {
      const elements = [from, to, count, TYPES[dtype]!, op] as const;
      if (collective === 'reduce') nccl.ncclReduce(...elements, root, comm, stream);
      else if (collective === 'allReduce') nccl.ncclAllReduce(...elements, comm, stream);
      else nccl.ncclReduceScatter(...elements, comm, stream);
    });
  }
}
