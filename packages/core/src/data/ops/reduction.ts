/** What the `op` option may be, and what core knows of it once it is checked. */
import type { BuiltInOp } from '../data-types.js';
import { isInteger, type DType, type ElementType } from '../dtypes.js';
import { invalid } from '../../errors.js';
import { show } from '../../wording.js';

/** An op made by `customOp`. */
export interface CustomOp {
  /** Exists only in the types, to keep other objects from passing for an op. */
  readonly __brand: 'custom';
  /** The name by which ranks compare the op. */
  readonly name: string;
}

/** An op made by `comm.preMulSum`. */
export interface ReduceOp<D extends DType = DType> {
  /** Exists only in the types, to keep other objects from passing for an op. */
  readonly __brand: 'preMulSum';
  /** The dtype of the data that it reduces. */
  readonly dtype: D;
  /**
   * Ends the use of the op, and resolves once the pending calls that use it have settled. Calling it again does
   * nothing.
   */
  dispose(): Promise<void>;
}

/** Any op that can reduce dtype `D`: a built-in one, or one from `customOp` or `comm.preMulSum`. */
export type Op<D extends DType = DType> = BuiltInOp<D> | CustomOp | ReduceOp<D>;

/** The ops that a backend has kernels for. */
export type KernelOp = BuiltInOp | 'preMulSum';

/** The kinds of op, in the order of their numbers in a call's descriptor. */
export const OP_KINDS = ['sum', 'prod', 'min', 'max', 'avg', 'and', 'or', 'xor', 'preMulSum', 'custom'] as const;

export class Reduction {
  readonly id: number;
  /** The number of elements in a record. Data is never cut inside a record. */
  readonly width: number;
  /** Whether the op fits every dtype and collective, and needs nothing but the data. */
  readonly isUniversal: boolean;

  constructor(
    readonly kind: KernelOp | 'custom',
    width = 1,
  ) {
    this.id = OP_KINDS.indexOf(kind);
    this.width = width;
    this.isUniversal = kind === 'sum' || kind === 'prod' || kind === 'min' || kind === 'max';
  }

  /** Why this op cannot reduce `type`, if it cannot. */
  misfit(type: ElementType): string | undefined {
    if (this.kind === 'avg' && isInteger(type))
      return `'avg' needs floats, but the data is ${type.name}. Sum, then divide.`;
    const bitwise = this.kind === 'and' || this.kind === 'or' || this.kind === 'xor';
    return bitwise && !isInteger(type) ? `'${this.kind}' needs integers, but the data is ${type.name}.` : undefined;
  }

  /** Whether every order of ranks gives the same bits. */
  isOrderFree(type: ElementType): boolean {
    return this.kind === 'min' || this.kind === 'max' || (isInteger(type) && this.kind !== 'custom');
  }
}

const BUILT_IN = new Map<unknown, Reduction>(OP_KINDS.slice(0, -2).map((kind) => [kind, new Reduction(kind)]));
const [DEFAULT, MIN, MAX] = ['sum', 'min', 'max'].map((kind) => BUILT_IN.get(kind)!);
export const SUM = DEFAULT;

/** The ops of most calls, found without a map. Each fits every dtype. */
export function commonOp(op: unknown): Reduction | undefined {
  return op === undefined || op === 'sum' ? DEFAULT : op === 'max' ? MAX : op === 'min' ? MIN : undefined;
}

export function checkOp(where: string, op: unknown): Reduction {
  const reduction = op === undefined ? SUM : op instanceof Reduction ? op : BUILT_IN.get(op);
  if (reduction !== undefined) return reduction;
  const names = [...BUILT_IN.keys()].join(', ');
  throw invalid(`${where}: \`op\` must be one of ${names}, or come from customOp or preMulSum, but is ${show(op)}.`);
}
