/**
 * The WebAssembly kernels that work on scattered cells, from `tools/kernels/cells`. Their arrays are passed as
 * addresses.
 */
import type { ElementType } from '../data/dtypes.js';
import type { Update } from './cells.js';
import { MEMORY_FLAGS_AT, MODULE_BASE64 } from './generated/module.js';

/** What is done to each cell. A `put` is a `swap` that need not be atomic. */
export const ACTIONS = ['get', 'put', 'add', 'prod', 'min', 'max', 'and', 'or', 'xor', 'swap'] as const;
export type Action = (typeof ACTIONS)[number];
/** The updates that take one operand. */
export type Combining = Action & Update;

/**
 * Applies an action to cell `keys[i]` of `table`, with operands that lie `step` bytes apart. The cells' previous values
 * go to `previous`, unless that is 0.
 */
export type CellKernel = (
  table: number,
  keys: number,
  count: number,
  operands: number,
  step: number,
  previous: number,
  isShared: boolean,
) => void;

/** A kernel that splits each key into an owner and an offset, by the fields of an array's `Layout`. */
type Divide<More extends number[]> = (
  keys: number,
  count: number,
  divisor: number,
  multiplier: number,
  shift: number,
  isCyclic: boolean,
  ranks: number,
  ...more: More
) => void;
type ListChanged = (table: number, first: number, count: number, blank: number, keys: number, values: number) => number;

/** `keys.hpp`, `rows.hpp` and `updates.hpp` say what each does. */
export interface Kernels {
  checkWords(indices: number, count: number, limit: number, keys: number): number;
  checkLong(indices: number, count: number, limit: number, isFloat: boolean, keys: number): number;
  countUp(first: number, count: number, stride: number, keys: number): void;
  findRepeats(keys: number, count: number, cache: number, distinct: number, positions: number): number;
  fillBins(
    keys: number,
    count: number,
    operands: number,
    step: number,
    shift: number,
    capacity: number,
    fills: number,
    binKeys: number,
    binOperands: number,
  ): number;
  readonly locate: Divide<[cells: number]>;
  locateInFew(keys: number, count: number, block: number, ranks: number, cells: number): void;
  readonly countOwners: Divide<[offsets: number, positions: number]>;
  sortByOwner(offsets: number, count: number, ranks: number, positions: number, sorted: number): void;
  countRows(ranks: number, count: number, size: number, counters: number, counts: number): number;
  orderRows(ranks: number, count: number, size: number, counters: number, setBits: number, order: number): void;
  pickRows(column: number, width: number, order: number, count: number, sorted: number): void;
  readonly listChanged32: ListChanged;
  readonly listChanged64: ListChanged;
}

const SHARED_MEMORY = 3;
/** For unshared memory and for shared. Each is compiled on first use. */
const modules: (WebAssembly.Module | undefined)[] = [];

export function kernelsOn(memory: WebAssembly.Memory): Kernels {
  const isShared = Object.prototype.toString.call(memory.buffer) === '[object SharedArrayBuffer]';
  let module = modules[Number(isShared)];
  if (module === undefined) {
    const bytes = Uint8Array.from(atob(MODULE_BASE64), (letter) => letter.charCodeAt(0));
    if (isShared) bytes[MEMORY_FLAGS_AT] = SHARED_MEMORY;
    module = new WebAssembly.Module(bytes);
    modules[Number(isShared)] = module;
  }
  return new WebAssembly.Instance(module, { env: { memory } }).exports as unknown as Kernels;
}

/** The kernel of each action that a dtype has. */
export function cellKernels(kernels: Kernels, { name, bytes }: ElementType): Record<Action, CellKernel> {
  const byName = kernels as unknown as Record<string, CellKernel>;
  const find = (kind: string): CellKernel => byName[`${kind}_${name}`] ?? byName[`${kind}_u${8 * bytes}`];
  const entries = ACTIONS.map((action) => [action, find(action === 'put' ? 'swap' : action)]);
  return Object.fromEntries(entries) as Record<Action, CellKernel>;
}
