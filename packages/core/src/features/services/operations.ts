/** A service's operations. Their timeouts and signals end them alone, and leave the communicator working. */
import type { Given } from '../../checks.js';
import type { TuttiError } from '../../errors.js';
import { Answers } from '../rpc/answers.js';
import { Failure } from '../../runtime/handle.js';
import { Operation, type Scope } from '../../runtime/operation.js';

export class ServiceOperation extends Operation {
  /** The ranks that a call waits for. Other operations use it only to word their errors. */
  readonly answers: Answers;

  constructor(
    scope: Scope,
    name: string,
    target: number,
    limits: Given,
    defaultTimeoutMs: number,
    private readonly ended: () => void,
  ) {
    super(scope, name, limits, defaultTimeoutMs);
    this.answers = new Answers(name, target, scope.context.size);
  }

  describe(): string {
    return `${this.where}()`;
  }

  override waitsFor(): number[] {
    return this.answers.awaited();
  }

  eachBuffer(): void {}

  reject(error: TuttiError): void {
    this.fail(new Failure(error));
  }

  override interrupt(): void {
    this.reject(this.answers.abortError(this.signal!));
  }

  protected override letGo(): void {
    this.ended();
  }
}
