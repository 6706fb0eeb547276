/** The `Step` that a compressor is given, with its four routes: `gather`, `slices`, `sum` and `dense`. */
import type { Collectives } from '@tutti/core';
import { invalid } from '../checks.js';
import type { Codec, Floats, Rounds, Step } from '../compressor.js';
import { clear, copy, floatsIn, type Scratch } from '../floats.js';
import { addScaled, addWidened, divide, narrow } from '../kernels/elementwise.js';
import { Payloads } from './payloads.js';
import type { Tensor } from './tensor.js';
import { fitsGathered, LEAN_ALL_TO_ALL, leanAllReduce } from './traffic.js';

export interface Reduction {
  readonly op: 'sum' | 'avg';
  readonly reproducible: boolean | undefined;
}

function part<T extends Floats | Uint8Array>(array: T, index: number, length: number): T {
  return array.subarray(index * length, (index + 1) * length) as T;
}

export class CallStep implements Step {
  readonly op: 'sum' | 'avg';
  readonly feedsBack: boolean;
  readonly denseBytes: number;
  private readonly divisor: number;
  private routed = false;

  constructor(
    readonly inner: Collectives,
    private readonly tensor: Tensor,
    private readonly reduction: Reduction,
    private readonly scratch: Scratch,
  ) {
    this.op = reduction.op;
    this.feedsBack = tensor.operands.residual !== undefined;
    this.denseBytes = tensor.operands.data.byteLength;
    this.divisor = this.op === 'avg' ? inner.size : 1;
  }

  get values(): Floats {
    return this.tensor.open().values;
  }

  get result(): Floats {
    return this.tensor.open().result;
  }

  finish(): void {
    // A compressor that took no route has sent nothing, so all of the data goes into the residual.
    if (!this.routed) this.tensor.open();
    this.tensor.finish(this.divisor / this.inner.size);
  }

  *gather(codec: Codec): Rounds {
    const { inner, tensor } = this;
    const payloads = this.begin(codec);
    const bytes = payloads.roomFor(tensor.length);
    if (!fitsGathered(bytes, inner.size, this.denseBytes)) return yield* this.decodedDense(payloads, codec);
    const all = this.scratch.take(inner.size * bytes);
    const each = Array.from({ length: inner.size }, (_, rank) => part(all, rank, bytes));
    const fold = (result: Floats): void => {
      each.forEach((payload, rank) => payloads.receive(rank, payload, result));
      divide(result, this.divisor);
    };
    const inPlace = codec.check === undefined ? undefined : tensor.valuesInPlace(fold);
    this.encodeAndSubtract(payloads, inPlace ?? this.values, each[inner.rank]);
    yield inner.allGather(each[inner.rank], { out: all, label: codec.label });
    if (inPlace === undefined) fold(this.result);
    else each.forEach((payload, rank) => payloads.check(rank, payload, tensor.length));
  }

  *slices(codec: Codec): Rounds {
    const { inner, values, result } = this;
    const { rank: self, size } = inner;
    const payloads = this.begin(codec);
    const share = Math.ceil(values.length / size);
    const bytes = payloads.roomFor(share);
    if (bytes * size > this.denseBytes) return yield* this.decodedDense(payloads, codec);
    const sent = this.scratch.take(size * bytes);
    const received = this.scratch.take(size * bytes);
    for (let rank = 0; rank < size; rank++)
      this.encodeAndSubtract(payloads, part(values, rank, share), part(sent, rank, bytes));
    yield inner.allToAll(sent, { ...LEAN_ALL_TO_ALL, out: received, label: codec.label });

    const sum = part(result, self, share);
    const unsent = part(values, self, share);
    const own = part(sent, self, bytes);
    for (let rank = 0; rank < size; rank++) payloads.receive(rank, part(received, rank, bytes), sum);
    divide(sum, this.divisor);
    this.encodeAndSubtract(payloads, sum, own);
    // What encoding the sum has lost goes into the residual of the slice's owner alone.
    if (this.feedsBack) addScaled(unsent, unsent, sum, this.divisor);
    clear(sum);
    yield inner.allGather(own, { out: sent });
    for (let rank = 0; rank < size; rank++) payloads.receive(rank, part(sent, rank, bytes), part(result, rank, share));
  }

  *sum(codec: Codec): Rounds {
    const { inner, values, result, denseBytes } = this;
    const payloads = this.begin(codec);
    const bytes = payloads.roomFor(values.length);
    if (bytes > denseBytes) return yield* this.decodedDense(payloads, codec);
    const payload = this.scratch.take(bytes);
    this.encodeAndSubtract(payloads, values, payload);
    const options = { ...this.reduction, ...leanAllReduce(bytes, inner.size, denseBytes), label: codec.label };
    yield inner.allReduce(floatsIn(payload, this.tensor.width), options);
    payloads.decode(payload, result, 1);
  }

  *dense(): Rounds {
    this.enterRoute();
    if (this.feedsBack || this.tensor.isOpen) copy(this.result, this.values);
    yield* this.reduceResult(undefined);
  }

  /**
   * The fallback for payloads that would be more traffic than the data: each rank decodes its own, and a dense
   * allReduce sums them.
   */
  private *decodedDense(payloads: Payloads, { label }: Codec): Rounds {
    const payload = this.scratch.take(payloads.roomFor(this.tensor.length));
    payloads.encode(this.values, payload);
    payloads.decode(payload, this.result, 1);
    yield* this.reduceResult(label);
  }

  /** Sends what `result` holds, in the data's own dtype. */
  private *reduceResult(label: string | undefined): Rounds {
    const { data, bitsOf } = this.tensor.operands;
    const widens = bitsOf !== undefined && this.tensor.isOpen;
    if (widens) narrow(bitsOf, data, this.result);
    if (this.feedsBack) {
      if (widens) addWidened(bitsOf, this.values, data, -1);
      else addScaled(this.values, this.values, this.result, -1);
    }
    yield this.inner.allReduce(data as Floats, { ...this.reduction, label, dtype: bitsOf as undefined });
    if (widens) addWidened(bitsOf, clear(this.result), data, 1);
  }

  /** Encodes `values` into `room`, and leaves in `values` only what the encoding has lost. */
  private encodeAndSubtract(payloads: Payloads, values: Floats, room: Uint8Array): void {
    payloads.encode(values, room);
    if (this.feedsBack) payloads.decode(room, values, -1);
  }

  private enterRoute(): void {
    if (this.routed)
      throw invalid('a compressor may take only one of `gather`, `slices`, `sum` and `dense` in a step.');
    this.routed = true;
  }

  private begin(codec: Codec): Payloads {
    this.enterRoute();
    return new Payloads(codec, this.tensor.width);
  }
}
