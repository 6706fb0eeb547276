import type { Given } from '../checks.js';
import type { TypedArray } from '../data/dtypes.js';
import { Operation, type Scope } from '../runtime/operation.js';

/**
 * An access to a window or an array that has options, or could not finish within its call. It ends once every target
 * has applied it.
 */
export class Access extends Operation {
  /** The ranks that it waits for. */
  readonly awaited = new Set<number>();

  constructor(
    scope: Scope,
    where: string,
    options: Given,
    private readonly what: () => string,
    private readonly reads: readonly TypedArray[] = [],
    private readonly writes?: TypedArray,
  ) {
    super(scope, where, options, scope.context.timeoutMs);
  }

  describe(): string {
    return `${this.where}(${this.what()})`;
  }

  override waitsFor(): number[] {
    return [...this.awaited];
  }

  eachBuffer(visit: (array: TypedArray, writes: boolean) => void): void {
    for (const array of this.reads) visit(array, false);
    if (this.writes !== undefined) visit(this.writes, true);
  }
}
