/**
 * The ranks' output on its way to the launcher. The launcher must always read its agents, to hear of exits and of life. So a
 * slow reader holds the ranks back by credit, and not by a full connection.
 */
import type { RankOutput, StreamName, Terminals } from '../output.js';
import type { FromAgent } from './messages.js';

/** How much of each stream a host may have sent that the reader has not taken. */
const CREDIT_BYTES = 2 ** 20;

export class AgentOutput implements RankOutput {
  readonly mayBypass = false;
  private readonly credit = { stdout: CREDIT_BYTES, stderr: CREDIT_BYTES };
  private readonly waiting: Record<StreamName, (() => void)[]> = { stdout: [], stderr: [] };

  constructor(
    readonly terminals: Terminals,
    private readonly send: (message: FromAgent) => void,
  ) {}

  add(rank: number, name: StreamName, bytes: Uint8Array, taken?: () => void): void {
    this.send({ type: 'output', rank, name, bytes });
    if (taken !== undefined) this.waiting[name].push(taken);
    this.addCredit(name, -bytes.length);
  }

  addCredit(name: StreamName, bytes: number): void {
    this.credit[name] += bytes;
    if (this.credit[name] > 0) for (const taken of this.waiting[name].splice(0)) taken();
  }

  /** The launcher learns this from the rank's exit. */
  end(): void {}
}
