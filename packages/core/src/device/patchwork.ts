/** A changeable array made of tensors that never change. Writing it a chunk at a time copies nothing that is there. */
import type { DType } from '../data/dtypes.js';
import type { TensorAdapter } from './tensor-device.js';

/** A tensor, disposed when no patch shows a part of it any more. */
interface Cloth<Tensor> {
  readonly tensor: Tensor;
  readonly length: number;
  patches: number;
}

/** Elements `start` up to `end` of the array are those of `cloth` from `from` on, or zeros without one. */
interface Patch<Tensor> {
  readonly start: number;
  readonly end: number;
  readonly cloth: Cloth<Tensor> | undefined;
  readonly from: number;
}

/** Past this many, the patches are joined, which bounds the cost of a write and the tensors held. */
const MOST_PATCHES = 1024;

export class Patchwork<Tensor> {
  private patches: Patch<Tensor>[];

  constructor(
    private readonly adapter: TensorAdapter<Tensor>,
    private readonly dtype: DType,
    private readonly length: number,
  ) {
    this.patches = [{ start: 0, end: length, cloth: undefined, from: 0 }];
  }

  /** A new tensor, which the caller disposes. */
  get(offset: number, length: number): Tensor {
    const { adapter } = this;
    if (length === 0) return adapter.zeros(this.dtype, 0);
    const parts: Tensor[] = [];
    try {
      for (const patch of this.between(offset, offset + length)) parts.push(this.tensorOf(patch));
      return parts.length === 1 ? parts.pop()! : adapter.concat([...parts]);
    } finally {
      for (const part of parts) adapter.dispose(part);
    }
  }

  /** Takes `tensor` over. */
  set(offset: number, length: number, tensor: Tensor): void {
    this.adapter.keep?.(tensor);
    const patch = { start: offset, end: offset + length, cloth: { tensor, length, patches: 0 }, from: 0 };
    this.replace([...this.between(0, offset), patch, ...this.between(patch.end, this.length)]);
    if (this.patches.length > MOST_PATCHES) this.set(0, this.length, this.get(0, this.length));
  }

  clear(): void {
    this.replace([]);
  }

  private replace(patches: Patch<Tensor>[]): void {
    const old = this.patches;
    this.patches = patches;
    for (const { cloth } of patches) if (cloth !== undefined) cloth.patches++;
    for (const { cloth } of old) if (cloth !== undefined && --cloth.patches === 0) this.adapter.dispose(cloth.tensor);
  }

  private between(first: number, last: number): Patch<Tensor>[] {
    return this.patches.flatMap((patch) => {
      const [start, end] = [Math.max(first, patch.start), Math.min(last, patch.end)];
      return start < end ? [{ start, end, cloth: patch.cloth, from: patch.from + start - patch.start }] : [];
    });
  }

  private tensorOf({ start, end, cloth, from }: Patch<Tensor>): Tensor {
    const { adapter } = this;
    if (cloth === undefined) return adapter.zeros(this.dtype, end - start);
    return end - start === cloth.length ? adapter.clone(cloth.tensor) : adapter.slice(cloth.tensor, from, end - start);
  }
}
