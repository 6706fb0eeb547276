/** The collectives that NCCL has. */
import { encode, type DType } from '@tutti/core';
import type { CollectiveName, DeviceCall, KernelOp } from '@tutti/core/backend';
import type { CUstream } from '../generated/cuda/index.js';
import * as nc from '../generated/nccl/index.js';
import { addressOf } from '../gpu/device.js';
import { BYTES_OF } from '../gpu/kernels.js';

/** The least over all ranks. */
export interface Common {
  readonly version: number;
  readonly capability: number;
}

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
  ...{ f8e4m3: nc.ncclFloat8e4m3, f8e5m2: nc.ncclFloat8e5m2 },
};
const OPS: Partial<Record<KernelOp, number>> = {
  sum: nc.ncclSum,
  prod: nc.ncclProd,
  min: nc.ncclMin,
  max: nc.ncclMax,
  avg: nc.ncclAvg,
};
/** The first version that has each. */
const SINCE: Partial<Record<CollectiveName, number>> = {
  ...{ allReduce: 0, reduce: 0, reduceScatter: 0, broadcast: 0, allGather: 0 },
  ...{ allToAll: 22_800, gather: 22_800, scatter: 22_800 },
};
const FP8_SINCE = { version: 22_400, capability: 90 };

export function ncclHas(common: Common, collective: CollectiveName, dtype: DType, op: KernelOp | undefined): boolean {
  if (common.version < (SINCE[collective] ?? Infinity)) return false;
  if (op === undefined) return true;
  if (!dtype.startsWith('f8')) return dtype in TYPES && (op in OPS || op === 'preMulSum');
  // NCCL would hold a scalar, and that of its own average, in 8 bits.
  return op in OPS && op !== 'avg' && common.version >= FP8_SINCE.version && common.capability >= FP8_SINCE.capability;
}

/** Core has the scalar in the accumulator's type, and NCCL takes it in the data's. */
function hostScalar({ dtype, scales }: DeviceCall, rank: number): Uint8Array {
  const bytes = scales!.slice(8 * rank, 8 * rank + 8);
  if (dtype === 'f16' || dtype === 'bf16')
    new Uint16Array(bytes.buffer).set(encode(dtype, new Float32Array(bytes.buffer, 0, 1)));
  return bytes;
}

function withOp(nccl: nc.Nccl, comm: nc.ncclComm_t, call: DeviceCall, rank: number, use: (op: number) => void): void {
  if (call.op !== 'preMulSum') return use(OPS[call.op!]!);
  const op =
    call.scalar === undefined
      ? nccl.ncclRedOpCreatePreMulSum(hostScalar(call, rank), TYPES[call.dtype]!, nc.ncclScalarHostImmediate, comm)
      : nccl.ncclRedOpCreatePreMulSum(addressOf(call.scalar), TYPES[call.dtype]!, nc.ncclScalarDevice, comm);
  // An op may be destroyed once the call that took it has returned, so none outlives its group, or its communicator.
  try {
    use(op);
  } finally {
    nccl.ncclRedOpDestroy(op, comm);
  }
}

export function issueCall(nccl: nc.Nccl, comm: nc.ncclComm_t, stream: CUstream, call: DeviceCall, rank: number): void {
  const { collective, dtype, count, root, input, output } = call;
  // NCCL ignores the buffer that a rank does not have, but for the root of a broadcast, which it gets in place.
  const [from, to] = [addressOf((input ?? output)!), addressOf((output ?? input)!)];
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
