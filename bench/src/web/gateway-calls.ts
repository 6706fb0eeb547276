/** What the page and the Node rank of the gateway's benchmark both do. */
import type { Communicator } from '@tutti/core';

/** Returns a function that makes so many allreduces of `bytes`, and checks the last. */
export function allReducesOf(comm: Communicator, bytes: number): (calls: number) => Promise<void> {
  const data = comm.alloc('f32', bytes / 4).fill(comm.rank + 1);
  const out = comm.alloc('f32', bytes / 4);
  return async (calls) => {
    out[out.length - 1] = 0;
    for (let call = 0; call < calls; call++) await comm.allReduce(data, { out });
    if (out.at(-1) !== 3) throw new Error(`The sum is ${out.at(-1)}, and not 3.`);
  };
}

/** One side of a bare exchange: it sends `bytes` in messages of `pieceBytes`, and waits for as many from the other side. */
export interface Exchanges {
  readonly bytes: number;
  readonly pieceBytes: number;
  readonly calls: number;
}

export class BareSide {
  private data = new Uint8Array(0);
  private owed = 0;
  private wake: (() => void) | undefined;

  constructor(private readonly send: (piece: Uint8Array<ArrayBuffer>) => void) {}

  received(bytes: number): void {
    this.owed -= bytes;
    if (this.owed <= 0) this.wake?.();
  }

  async exchange({ bytes, pieceBytes, calls }: Exchanges): Promise<void> {
    if (this.data.length !== bytes) this.data = new Uint8Array(bytes).fill(1);
    for (let call = 0; call < calls; call++) {
      for (let at = 0; at < bytes; at += pieceBytes) this.send(this.data.subarray(at, at + pieceBytes));
      this.owed += bytes;
      if (this.owed > 0)
        await new Promise<void>((resolve) => {
          this.wake = resolve;
        });
    }
  }
}
