/** The list in which a rank publishes its queued collectives. The progress thread runs them in `background-calls.ts`. */
import {} from '@tutti/core/backend';
import { DESCRIPTOR_WORDS, type EngineCall, type EnginePlan } from '@tutti/core/internal';
import { Kind, type ProgressThread } from '../shared/progress-thread.js';
import { ANNOTATED_WORDS, Method } from './exports.js';
import type { Protocol } from './protocol.js';
import { RecordList } from './record-list.js';
import { CallWord as Word } from './records.js';

export function methodOf({ algorithm }: EnginePlan): Method {
  if (algorithm === 'inline') return Method.Inline;
  return algorithm === 'shared-heap' ? Method.SharedHeap : Method.OnlyAgree;
}

/** For a call with counts: the byte at which each block starts, in a table for the input and one for the output. */
export function startsOf(plan: EnginePlan, size: number): Float64Array | undefined {
  const { blocks, type } = plan;
  if (blocks === undefined || methodOf(plan) !== Method.SharedHeap) return undefined;
  const stride = size + 1;
  const starts = new Float64Array(2 * stride);
  [blocks.input, blocks.output].forEach((counts, table) => {
    const first = table * stride;
    for (let i = 0; i < counts.length; i++) starts[first + i + 1] = starts[first + i] + counts[i] * type.bytes;
  });
  return starts;
}

export class CallList extends RecordList<EngineCall> {
  private readonly doubles: Float64Array;

  constructor(
    private readonly protocol: Protocol,
    thread: ProgressThread,
    seat: number,
    private readonly ranks: number,
  ) {
    super(protocol.heap, thread, Kind.CALLS, seat);
    this.doubles = new Float64Array(protocol.heap.buffer);
  }

  add(call: EngineCall, state: number): void {
    const { protocol, heap, doubles } = this;
    const { words } = heap;
    const { plan, packing } = call;
    const { descriptor, detail } = plan;
    const starts = startsOf(plan, this.ranks);
    const startsBytes = starts?.byteLength ?? 0;
    const pieces = packing?.views ?? [];
    const annotationBytes = 4 * (ANNOTATED_WORDS + 1) + detail.length;
    this.append(call, 4 * Word.END + startsBytes + 8 * pieces.length + annotationBytes, (at) => {
      words[at + Word.STATE] = state;
      doubles[(at + Word.COUNT) / 2] = plan.count;
      words[at + Word.METHOD] = methodOf(plan);
      words[at + Word.CODES] = descriptor[0];
      words[at + Word.ROOT] = plan.root;
      words[at + Word.INPUT] = protocol.addressOf(call.input);
      words[at + Word.OUTPUT] = protocol.addressOf(call.output);
      words[at + Word.STARTS_BYTES] = startsBytes;
      words[at + Word.PIECES] = pieces.length;
      words[at + Word.ANNOTATION_BYTES] = annotationBytes;
      if (starts !== undefined) doubles.set(starts, (at + Word.END) / 2);
      let end = at + Word.END + startsBytes / 4;
      for (const { byteOffset, length } of pieces) {
        words[end++] = byteOffset;
        words[end++] = length;
      }
      for (let word = DESCRIPTOR_WORDS - ANNOTATED_WORDS; word < DESCRIPTOR_WORDS; word++)
        words[end++] = descriptor[word];
      words[end++] = detail.length;
      if (detail.length > 0) heap.view(4 * end, detail.length).set(detail);
    });
  }

  /** The caller of `stateOf` or `setState` must hold the list's lock. */
  stateOf(call: EngineCall): number {
    return this.heap.words[this.find(call)! + Word.STATE];
  }

  setState(call: EngineCall, state: number): void {
    this.heap.words[this.find(call)! + Word.STATE] = state;
  }
}
