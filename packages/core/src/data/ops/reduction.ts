/** What the `op` option may be, and what core knows of it once it is checked. */
import type { BuiltInOp } from '../data-types.js';
import { isInteger, type DType, type ElementType } from '../dtypes.js';
import { invalid } from '../../errors.js';
import { show } from '../../wording.js';

declare const brand: unique symbol;

/** An op made by `customOp`. */
export interface CustomOp {
  readonly [brand]: 'custom';
  readonly name: string;
}

/** An op made by `comm.preMulSum`. */
export interface ReduceOp<D extends DType = DType> {
  readonly [brand]: 'preMulSum';
  readonly dtype: D;
  /** Refuses further uses, and resolves once the pending ones have settled. Idempotent. */
  dispose(): Promise<void>;
}

/** Any op that fits a dtype. */
export type Op<D extends DType = DType> = BuiltInOp<D> | CustomOp | ReduceOp<D>;

/** The ops that a backend has kernels for. */
export type KernelOp = BuiltInOp | 'preMulSum';

/** In the order of their numbers in a call's descriptor. */
export const OP_KINDS = ['sum', 'prod', 'min', 'max', 'avg', 'and', 'or', 'xor', 'preMulSum', 'custom'] as const;

export class Reduction {
  readonly id: number;
  /** Elements to a record. Data is never cut inside one. */
  readonly width: number;
  /** It has a kernel for every dtype and collective, which needs nothing but the data. */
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
