export { init, initAll, type InitOptions } from './features/init/init.js';
export { elastic, type ElasticOptions } from './features/elastic/elastic.js';
export type { CommitStore } from './features/elastic/commit-store.js';
export { launch, launchSettled, type LaunchOptions } from './features/launch/launch.js';
export { spawn } from './features/pool/spawn.js';
export { transfer } from './features/pool/transfer.js';
export { createThreadGroup, type Ticket } from './membership/ticket.js';
export { customOp, type CustomOpOptions } from './data/ops/custom-op.js';
export { decode, encode } from './data/narrow-floats.js';
export { BF16Bits, F16Bits, F8E4M3Bits, F8E5M2Bits, type BitsArrayConstructor } from './data/bits-arrays.js';
export { BaseDevice, type DeviceDriver } from './device/base-device.js';
export { tensorDevice, type TensorAdapter, type TensorDevice } from './device/tensor-device.js';
export { TuttiError, type ErrorCode } from './errors.js';

export type { BuiltInOp, Data, DataOf, DTypeOf, DTypesFor, HostArray, NewArray, OutOr } from './data/data-types.js';
export type {
  AlgorithmName,
  CallOptions,
  ComposeOptions,
  Counts,
  RecvOptions,
  ReduceOptions,
  ScanOptions,
  SendOptions,
  SendRecvOptions,
  WaitOptions,
} from './api/options.js';
export type { Collectives, Communicator, Stats } from './features/communicator/types.js';
export type { CollectiveName } from './backend/engine.js';
export type { Backend, Capabilities } from './backend/link.js';
export type { ArrayOf, DType, FloatDType, NarrowDType, NativeF16, TypedArray } from './data/dtypes.js';
export type { Extent, Pending } from './backend/device-link.js';
export type { Device, DeviceBuffer, DeviceOp } from './data/device.js';
export type { CustomOp, Op, ReduceOp } from './data/ops/reduction.js';
export type { Gateway } from './membership/options.js';
export type { Handle } from './runtime/handle.js';
export type { Selection } from './backend/selection.js';
export type { AtomicOp, AtomicOperand, CellValue, Window, WindowTarget } from './api/window-types.js';
export type { ArrayOptions, DistributedArray, IndexArray } from './features/arrays/types.js';
export type { Grid } from './features/communicator/grid-type.js';
export type {
  GridOptions,
  Halo,
  NeighbourCells,
  NeighbourReceive,
  NeighbourSend,
  NeighboursOptions,
} from './features/grids/types.js';
export type { Columns, Shuffled, ShuffledColumn, ShuffleRoom, WideColumn } from './features/shuffle/types.js';
export type {
  Pool,
  PoolCalls,
  PoolMethods,
  PoolResult,
  PoolStats,
  PoolStream,
  PoolStreamOf,
  ResourceLimits,
  SpawnOptions,
} from './features/pool/types.js';
export type { CallLimits } from './features/rpc/answers.js';
export type { Service, ServiceCalls, ServiceMethods } from './features/services/types.js';
