/** A piece table: a mutable array made of slices of immutable tensors. A write adds a piece, and copies no old data. */
import type { DType } from '../data/dtypes.js';
import type { TensorAdapter } from './tensor-device.js';

/** A tensor, disposed when no piece shows a part of it any more. */
interface Source<Tensor> {
  readonly tensor: Tensor;
  readonly length: number;
  pieces: number;
}

/** Elements `start` up to `end` of the array are those of `source` from `from` on, or zeros without one. */
interface Piece<Tensor> {
  readonly start: number;
  readonly end: number;
  readonly source: Source<Tensor> | undefined;
  readonly from: number;
}

/** Past this many, the pieces are joined, which bounds the cost of a write and the tensors held. */
const MAX_PIECES = 1024;

export class PieceTable<Tensor> {
  private pieces: Piece<Tensor>[];

  constructor(
    private readonly adapter: TensorAdapter<Tensor>,
    private readonly dtype: DType,
    private readonly length: number,
  ) {
    this.pieces = [{ start: 0, end: length, source: undefined, from: 0 }];
  }

  /** Returns some elements as a new tensor, which the caller must dispose. */
  get(offset: number, length: number): Tensor {
    const { adapter } = this;
    if (length === 0) return adapter.zeros(this.dtype, 0);
    const parts: Tensor[] = [];
    try {
      for (const piece of this.between(offset, offset + length)) parts.push(this.tensorOf(piece));
      return parts.length === 1 ? parts.pop()! : adapter.concat([...parts]);
    } finally {
      for (const part of parts) adapter.dispose(part);
    }
  }

  /** Replaces some elements by `tensor`, which the table then owns. */
  set(offset: number, length: number, tensor: Tensor): void {
    this.adapter.keep?.(tensor);
    const piece = { start: offset, end: offset + length, source: { tensor, length, pieces: 0 }, from: 0 };
    this.replace([...this.between(0, offset), piece, ...this.between(piece.end, this.length)]);
    if (this.pieces.length > MAX_PIECES) this.set(0, this.length, this.get(0, this.length));
  }

  clear(): void {
    this.replace([]);
  }

  private replace(pieces: Piece<Tensor>[]): void {
    const old = this.pieces;
    this.pieces = pieces;
    for (const { source } of pieces) if (source !== undefined) source.pieces++;
    for (const { source } of old)
      if (source !== undefined && --source.pieces === 0) this.adapter.dispose(source.tensor);
  }

  private between(first: number, last: number): Piece<Tensor>[] {
    return this.pieces.flatMap((piece) => {
      const start = Math.max(first, piece.start);
      const end = Math.min(last, piece.end);
      return start < end ? [{ start, end, source: piece.source, from: piece.from + start - piece.start }] : [];
    });
  }

  private tensorOf({ start, end, source, from }: Piece<Tensor>): Tensor {
    const { adapter } = this;
    if (source === undefined) return adapter.zeros(this.dtype, end - start);
    return end - start === source.length
      ? adapter.clone(source.tensor)
      : adapter.slice(source.tensor, from, end - start);
  }
}
