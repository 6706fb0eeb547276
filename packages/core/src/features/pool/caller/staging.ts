/** Shared memory for a pool's long calls. The caller copies a call there once, and its threads take their copies in parallel. */

/** Below this, a message's own copy costs less than sharing a buffer. */
export const LONG_BYTES = 256 * 1024;
/** Fresh memory costs a fault for each page, which takes longer than the copy. So this much is kept for later calls. */
const KEPT_BYTES = 128 * 2 ** 20;
const KEPT_BUFFERS = 4;

export class Staging {
  private kept: ArrayBufferLike[] = [];

  readonly allocate = (bytes: number): Uint8Array => {
    if (bytes < LONG_BYTES) return new Uint8Array(bytes);
    const fitting = this.kept.findIndex(({ byteLength }) => byteLength >= bytes);
    if (fitting >= 0) return new Uint8Array(this.kept.splice(fitting, 1)[0], 0, bytes);
    return new Uint8Array(new SharedArrayBuffer(Math.ceil(bytes / LONG_BYTES) * LONG_BYTES), 0, bytes);
  };

  /** No rank will read these bytes any more. */
  giveBack({ buffer }: Uint8Array): void {
    let room = KEPT_BYTES;
    const candidates = [buffer, ...this.kept].slice(0, KEPT_BUFFERS);
    this.kept = [];
    for (const candidate of candidates) {
      if (candidate.byteLength > room) continue;
      room -= candidate.byteLength;
      this.kept.push(candidate);
    }
  }
}
