/**
 * The bytes of a value's views and buffers. Only bytes that some view shows are written, since the whole buffer of an array
 * from `alloc` is the heap. Views that overlap or touch form one span, which arrives as one buffer, so they stay joined.
 *
 * The spans are known only once the whole value has been seen, so the table follows it, and the first view says how far on.
 * The table has a count of spans, and for each whether it is resizable, how far if so, and its bytes. Then come a count of
 * extents, and for each view or buffer in the order of the value: its span, its offset there, and its length plus 1, or 0 if
 * it follows the length of its buffer.
 */
import { isFreed, isHeap } from '../freed.js';
import { checkObjectSize } from '../object-size.js';
import type { ByteWriter } from './byte-writer.js';

/** The bytes of one view, or of a buffer that is in the value itself. */
interface Extent {
  readonly view: ArrayBufferView | undefined;
  readonly start: number;
  readonly end: number;
  span: Span | undefined;
}

interface Span {
  readonly buffer: ArrayBuffer;
  readonly index: number;
  readonly start: number;
  end: number;
  /** The largest element size among its views. */
  alignment: number;
}

const ZEROS = new Uint8Array(8);

const elementBytesOf = (view: ArrayBufferView | undefined): number =>
  (view as Uint8Array | undefined)?.BYTES_PER_ELEMENT ?? 1;

/** How many zeros go before a span's bytes, to keep each of its views aligned. */
const paddingOf = ({ start, alignment }: Span): number => start % alignment;

const isResizable = ({ buffer, start, end }: Span): boolean =>
  buffer.resizable && start === 0 && end === buffer.byteLength;

/** A view looks empty once its buffer has been transferred, or has shrunk to end before it does. */
function isInBounds(view: ArrayBufferView): boolean {
  try {
    // Such a DataView throws at `byteLength`, and such a typed array at `keys`.
    if (view.byteLength === 0 || (view as Uint8Array)[0] === undefined) (view as Partial<Uint8Array>).keys?.();
    return true;
  } catch {
    return false;
  }
}

/** Throws if a view's memory has been transferred, shrunk or freed. */
export function checkView(view: ArrayBufferView): void {
  if (!isInBounds(view)) throw new Error('the memory of an array is gone: its ArrayBuffer was transferred or shrunk.');
  if (!isHeap(view.buffer)) return;
  const array = 'length' in view ? (view as Uint8Array) : new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
  if (isFreed(array)) throw new Error('an array has been freed, or is part of an array that has.');
}

/** No property says whether a view follows the length of its buffer, so this resizes a copy and looks. */
function tracksLength({ view, start, end, span }: Extent): boolean {
  const step = elementBytesOf(view);
  if (view === undefined || !isResizable(span!) || end + step <= span!.end) return false;
  const copy = structuredClone(view as ArrayBufferView<ArrayBuffer>);
  const canGrow = end + step <= copy.buffer.maxByteLength;
  if (!canGrow && end === start) return false;
  copy.buffer.resize(canGrow ? end + step : end - step);
  return isInBounds(copy) && copy.byteLength !== end - start;
}

export class BufferTable {
  private readonly extents: Extent[] = [];
  private readonly byBuffer = new Map<ArrayBuffer, Extent[]>();
  /** Writes how far the table is from the first view, once that is known. */
  private writeDistance: (() => void) | undefined;

  constructor(private readonly out: ByteWriter) {}

  /** Adds the bytes of `view`, or of the whole buffer if there is no view. */
  add(buffer: ArrayBuffer, view?: ArrayBufferView): void {
    this.writeDistance ??= this.out.pointer();
    const start = view?.byteOffset ?? 0;
    const extent: Extent = { view, start, end: start + (view ?? buffer).byteLength, span: undefined };
    this.extents.push(extent);
    const others = this.byBuffer.get(buffer);
    if (others === undefined) this.byBuffer.set(buffer, [extent]);
    else others.push(extent);
  }

  private spans(): Span[] {
    const spans: Span[] = [];
    for (const [buffer, extents] of this.byBuffer) {
      let span: Span | undefined;
      if (extents.length > 1) extents.sort((a, b) => a.start - b.start || b.end - a.end);
      for (const extent of extents) {
        const { start, end } = extent;
        // In a heap, arrays that only touch are neighbours by chance.
        if (span === undefined || start > span.end || (start === span.end && isHeap(buffer))) {
          span = { buffer, index: spans.length, start, end, alignment: 1 };
          spans.push(span);
        }
        span.end = Math.max(span.end, end);
        span.alignment = Math.max(span.alignment, elementBytesOf(extent.view));
        extent.span = span;
      }
    }
    return spans;
  }

  write(): void {
    const { out, extents } = this;
    const spans = this.spans();
    this.writeDistance!();
    out.count(spans.length);
    for (const span of spans) {
      const { buffer, start, end } = span;
      const padding = paddingOf(span);
      checkObjectSize('the object', end - start);
      out.count(Number(isResizable(span)));
      if (isResizable(span)) out.double(buffer.maxByteLength);
      out.count(padding + end - start);
      if (padding > 0) out.raw(ZEROS.subarray(0, padding));
      out.raw(new Uint8Array(buffer, start, end - start));
    }
    out.count(extents.length);
    for (const extent of extents) {
      const span = extent.span!;
      out.count(span.index);
      out.count(paddingOf(span) + extent.start - span.start);
      out.count(tracksLength(extent) ? 0 : extent.end - extent.start + 1);
    }
  }
}
