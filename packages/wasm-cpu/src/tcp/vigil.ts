/**
 * Keeps the event loop turning for a moment after this rank has written, since an answer usually follows at once,
 * and waking from the kernel's sleep takes longer than the whole trip over loopback.
 */
import { platform } from '#platform';

const AWAKE_MS = 0.3;

export class Vigil {
  private turning = false;
  private renewed = false;
  private until = -Infinity;

  renew(): void {
    this.renewed = true;
    if (this.turning) return;
    this.turning = true;
    platform.defer(this.turn);
  }

  private readonly turn = (): void => {
    const now = performance.now();
    if (this.renewed) this.until = now + AWAKE_MS;
    this.renewed = false;
    this.turning = now < this.until;
    if (this.turning) platform.defer(this.turn);
  };
}
