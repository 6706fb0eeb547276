import type { Given } from '../checks.js';
import type { TypedArray } from '../data/dtypes.js';
import { Operation, type Scope } from '../runtime/operation.js';

/**
 * An access to a window that could not finish within its call, or that has options. It ends once every target has done
 * it.
 */
export class Access extends Operation {
  /** The ranks that it waits for. */
  readonly awaited = new Set<number>();

  constructor(
    scope: Scope,
    where: string,
    options: Given,
    private readonly what: () => string,
    private readonly buffer?: TypedArray,
  ) {
    super(scope, where, options, scope.context.timeoutMs);
  }

  describe(): string {
    return `${this.where}(${this.what()})`;
  }

  eachBuffer(visit: (array: TypedArray, writes: boolean) => void): void {
    if (this.buffer !== undefined) visit(this.buffer, this.where === 'get');
  }
}
