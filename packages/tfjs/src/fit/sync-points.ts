/**
 * Within a training call, ranks keep in step at sync points, where they exchange short reports. Every sync point is the
 * same collective. So a rank that has failed can say so at whichever one comes next, and the communicator survives.
 */
import { TuttiError, type Collectives } from '@tutti/core';
import { checkPeers, linesOf, textOf } from '../failures.js';
import type { SharedOptions } from '../tensors.js';

type Message<Report> = { readonly point: string; readonly report: Report } | { readonly failure: string };

const SAME_CALL = 'Every rank must make the same call, on a model that is compiled alike.';
const SAME_STATE =
  'Whatever compiles the model or changes its weights or its optimizer must do the same on every rank. ' +
  "broadcastState gives every rank one rank's weights and optimizer state.";

export class SyncPoints {
  /** Set once every rank knows that the call has failed. */
  private ended = false;

  constructor(
    private readonly method: string,
    private readonly comm: Collectives,
    private readonly options: SharedOptions,
  ) {}

  /** Resolves to every rank's report. `point` says where in the call this rank is, and the ranks compare it. */
  async exchange<Report>(point: string, report: Report): Promise<Report[]> {
    const messages = await this.comm.allGatherObject<Message<Report>>({ point, report }, this.options);
    if (messages.every((one) => 'point' in one && one.point === point))
      return messages.map((one) => (one as { report: Report }).report);
    this.ended = true;
    checkPeers(
      this.method,
      messages.map((one) => ('failure' in one ? one.failure : undefined)),
    );
    throw this.mismatch(
      messages.map((one) => (one as { point: string }).point),
      SAME_CALL,
    );
  }

  /** Throws if the ranks' lists of facts differ, with the first fact that does. Every rank passes the same lists. */
  compare(lists: readonly (readonly string[])[]): void {
    const longest = lists.reduce((a, b) => (b.length > a.length ? b : a));
    const odd = longest.findIndex((fact, i) => lists.some((list) => list[i] !== fact));
    if (odd >= 0)
      throw this.mismatch(
        lists.map((list) => list[odd] ?? 'nothing more'),
        SAME_STATE,
      );
  }

  private mismatch(texts: readonly string[], advice: string): TuttiError {
    this.ended = true;
    return new TuttiError('ERR_MISMATCH', `training differs between ranks.${linesOf(texts)}\n${advice}`);
  }

  /**
   * Tells the other ranks that this one has failed, unless they already know. It resolves to whether the communicator
   * still works, and never rejects.
   */
  async leave(error: unknown): Promise<boolean> {
    if (this.ended) return true;
    try {
      await this.comm.allGatherObject<Message<never>>({ failure: textOf(error) }, this.options);
      return true;
    } catch {
      // The communicator has failed, which tells them as well.
      return false;
    }
  }
}
