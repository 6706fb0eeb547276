/** A communicator's pending operations, oldest first. They are linked to each other, which is quicker than a `Set`. */
import type { Operation } from './operation.js';

export class OperationList {
  /** How many of them the program awaits. */
  awaited = 0;
  private first: Operation | undefined = undefined;
  private last: Operation | undefined = undefined;

  add(operation: Operation): void {
    const { last } = this;
    operation.older = last;
    if (last === undefined) this.first = operation;
    else last.newer = operation;
    this.last = operation;
  }

  delete(operation: Operation): void {
    const { older, newer } = operation;
    if (older === undefined) this.first = newer;
    else older.newer = newer;
    if (newer === undefined) this.last = older;
    else newer.older = older;
    operation.older = undefined;
    operation.newer = undefined;
    if (operation.isAwaited) this.awaited--;
  }

  *[Symbol.iterator](): Generator<Operation> {
    for (let operation = this.first; operation !== undefined; operation = operation.newer) yield operation;
  }
}
