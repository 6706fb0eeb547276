/** A window's part that the progress thread serves, so that an access finishes while its target computes. */
import type { ElementType } from '../data/dtypes.js';
import { Command } from '../transport/thread/protocol.js';
import type { Context } from '../runtime/context.js';

export class ServedPart {
  private id: number | undefined;

  /**
   * Allocates a part in the progress thread's heap. Returns undefined if there is no such thread or the heap is full,
   * and the rank then serves a plain array itself.
   */
  static take(context: Context, type: ElementType, length: number): ServedPart | undefined {
    try {
      const local = context.thread?.heap.alloc(Math.max(length, 1) * type.bytes);
      return local && new ServedPart(context, type, local, length);
    } catch {
      return undefined;
    }
  }

  private constructor(
    private readonly context: Context,
    private readonly type: ElementType,
    readonly local: Uint8Array,
    private readonly length: number,
  ) {}

  /** Has the progress thread start serving the part. `id` is the window's number. */
  serve(id: number): void {
    this.id = id;
    this.tell(this.local.subarray(0, this.length * this.type.bytes));
  }

  private tell(part: Uint8Array | undefined): void {
    const thread = this.context.thread!;
    thread.open(Command.Window, this.context.id).add(this.id!).add(this.type.id);
    thread.attach(part);
    thread.submit();
  }

  close(): void {
    if (this.id !== undefined) this.tell(undefined);
    this.context.thread!.settle();
    this.context.thread!.heap.free(this.local);
  }
}
