/**
 * Turns WebGPU's failures into rejections. WebGPU throws for hardly any of them: it drops an invalid command, reports
 * that later and elsewhere, and accepts anything once its device is lost. A read would then give stale bytes.
 */
import { TuttiError } from '@tutti/core';

/** A filter of WebGPU's errors, and what such an error becomes. An error that causes others comes before them. */
const SCOPES = [
  ['out-of-memory', 'ERR_OUT_OF_MEMORY'],
  ['internal', 'ERR_NATIVE'],
  ['validation', 'ERR_INVALID_ARGUMENT'],
] as const;

export class ErrorWatch {
  private loss: GPUDeviceLostInfo | undefined;

  constructor(private readonly gpu: GPUDevice) {
    void gpu.lost.then((info) => {
      this.loss = info;
    });
  }

  /** WebGPU may end a mapping before it says why, so this also serves when the reason is not known yet. */
  lostError(cause?: unknown): TuttiError {
    const why = this.loss?.message ? ` (${this.loss.message.trim()})` : '';
    const message = `the WebGPU device has been lost or destroyed${why}, and its buffers with it.`;
    return new TuttiError('ERR_NATIVE', message, { cause });
  }

  checkAlive(): void {
    if (this.loss !== undefined) throw this.lostError();
  }

  /**
   * Calls `issue` at once, and resolves when WebGPU has accepted all that it did. The errors reach neither the program's
   * own error scopes nor its console. `action` completes "WebGPU could not".
   */
  async accepted(action: string, issue: () => void): Promise<void> {
    const { gpu } = this;
    for (const [filter] of SCOPES.toReversed()) gpu.pushErrorScope(filter);
    let reports: Promise<GPUError | null>[];
    try {
      issue();
    } finally {
      reports = SCOPES.map(() => gpu.popErrorScope());
    }
    const errors = await Promise.all(reports).catch((cause: unknown) => Promise.reject(this.lostError(cause)));
    this.checkAlive();
    const first = errors.findIndex((error) => error !== null);
    if (first < 0) return;
    const cause = errors[first]!;
    const [reason] = cause.message.split('\n');
    throw new TuttiError(SCOPES[first][1], `WebGPU could not ${action}: ${reason}`, { cause });
  }
}
