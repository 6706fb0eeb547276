// What objects share with each other, against the runtime's own structuredClone: members, buffers and memory.
import { deepStrictEqual } from 'node:assert';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { markAllocated, markFreed } from '../dist/data/freed.js';
import { F16Bits } from '../dist/exports.js';
import { deserialize, unpack } from '../dist/data/objects/deserialize.js';
import { pack, serialize } from '../dist/data/objects/serialize.js';

const clone = (value) => deserialize(serialize(value));
const bytesOf = (one) =>
  ArrayBuffer.isView(one) ? new Uint8Array(one.buffer, one.byteOffset, one.byteLength) : new Uint8Array(one);
const VIEWS = [Uint8Array, Int16Array, Float32Array, BigInt64Array, DataView];
const ERRORS = [Error, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];

/** Each object once, in the order met, with its members as numbers. Two graphs are alike if these lists are. */
function flatten(root) {
  const numbers = new Map([[root, 0]]);
  const refer = (one) => {
    if (typeof one !== 'object' || one === null) return one;
    if (!numbers.has(one)) numbers.set(one, numbers.size);
    return [numbers.get(one)];
  };
  return Array.from(numbers.keys(), (one) => [
    Object.getPrototypeOf(one),
    Object.keys(one),
    Object.getOwnPropertyNames(one)
      .sort()
      .map((key) => [key, refer(one[key])]),
    one instanceof Map || one instanceof Set ? [...one.entries()].flat().map(refer) : undefined,
  ]);
}

const CONTAINERS = [
  [() => ({}), (object, member, i) => (object[`key ${i % 3}`] = member)],
  [() => [], (array, member) => array.push(member)],
  [() => [], (array, member, i) => (array[i % 2 ? 3 * i : `key ${i}`] = member)],
  [() => new Map(), (map, member, i) => map.set(i % 2 ? member : i, i % 3 ? member : map)],
  [() => new Set(), (set, member) => set.add(member)],
  [() => new Date(5), () => {}],
  [() => Object(1n), () => {}],
];

test('a graph with cycles and shared parts has the shape that structuredClone gives it', () => {
  const graphs = fc.tuple(
    fc.array(fc.constantFrom(...CONTAINERS), { minLength: 1, maxLength: 12 }),
    fc.array(fc.tuple(fc.nat(), fc.nat()), { maxLength: 40, size: 'max' }),
  );
  const property = fc.property(graphs, ([kinds, edges]) => {
    const nodes = kinds.map(([make]) => make());
    edges.forEach(([from, to], i) =>
      kinds[from % nodes.length][1](nodes[from % nodes.length], nodes[to % nodes.length], i),
    );
    deepStrictEqual(flatten(clone(nodes)), flatten(structuredClone(nodes)));
  });
  fc.assert(property, { seed: 2, numRuns: 1000 });
});

test('errors of every kind come back as structuredClone gives them', () => {
  const errors = fc.record(
    {
      Class: fc.constantFrom(...ERRORS, class Own extends TypeError {}),
      name: fc.constantFrom('Other', 'RangeError', 'AggregateError', 'constructor'),
      message: fc.oneof(fc.string(), fc.integer(), fc.constant(null)),
      stack: fc.oneof(fc.string(), fc.integer()),
      cause: fc.oneof(
        fc.jsonValue(),
        fc.constant(undefined),
        fc.constantFrom(...ERRORS).map((Class) => new Class('inner')),
      ),
      code: fc.string(),
    },
    { requiredKeys: ['Class'] },
  );
  const property = fc.property(errors, ({ Class, ...fields }) => {
    const value = [Object.assign(new Class(), fields)];
    deepStrictEqual(flatten(clone(value)), flatten(structuredClone(value)));
  });
  fc.assert(property, { seed: 3, numRuns: 500 });
  const dom = new DOMException('stopped', 'AbortError');
  const [copy, again] = clone([dom, dom]);
  expect([copy instanceof DOMException, again === copy]).toEqual([true, true]);
  expect([copy.name, copy.message, copy.code, copy.stack]).toEqual(['AbortError', 'stopped', 20, dom.stack]);
});

/** Views of two buffers of 64 bytes, and now and then such a buffer itself. */
const layouts = fc.array(
  fc.record({
    which: fc.nat(1),
    View: fc.constantFrom(...VIEWS, ...VIEWS, undefined),
    start: fc.nat(64),
    bytes: fc.nat(24),
  }),
  { minLength: 1, maxLength: 6 },
);

function viewsOf(layout, make) {
  const own = [0, 1].map(() => new Uint8Array(make(64)));
  own.forEach((bytes, which) => bytes.set(bytes.map((_, i) => 100 * which + i + 1)));
  return layout.map(({ which, View, start, bytes }) => {
    const [{ buffer }, size] = [own[which], View?.BYTES_PER_ELEMENT ?? 1];
    const offset = start - (start % size);
    return View === undefined ? buffer : new View(buffer, offset, Math.floor(Math.min(bytes, 64 - offset) / size));
  });
}

/** What all views show at first, and after a write through each. */
const history = (views) =>
  [undefined, ...views].map((written, i) => {
    if (written !== undefined) bytesOf(written).fill(200 + i);
    return views.map((view) => [view.constructor, ...bytesOf(view)]);
  });

test('views see the writes that those of structuredClone do, and carry no byte that none of them shows', () => {
  const property = fc.property(layouts, fc.boolean(), (layout, isHeap) => {
    const views = viewsOf(layout, (bytes) => new ArrayBuffer(bytes));
    if (isHeap) for (const view of views) markAllocated(bytesOf(view));
    const copies = clone(views);
    const shown = new Set([0, ...views.flatMap((view) => [...bytesOf(view)])]);
    for (const copy of copies) expect(bytesOf(copy.buffer ?? copy).filter((byte) => !shown.has(byte))).toHaveLength(0);
    deepStrictEqual(history(copies), history(structuredClone(views)));
  });
  fc.assert(property, { seed: 4, numRuns: 1000 });
});

test('views that touch have one buffer, and one that travels with its buffer keeps its offset', () => {
  const flat = Float32Array.of(1, 2, 3, 4, 5);
  const [left, right] = clone([flat.subarray(0, 2), flat.subarray(2)]);
  expect([left.buffer === right.buffer, new Float32Array(left.buffer)]).toEqual([true, flat]);
  const [view, buffer] = clone([flat.subarray(3), flat.buffer]);
  expect([view.buffer === buffer, view.byteOffset]).toEqual([true, 12]);
});

test('a resizable buffer stays so, and its views follow it as those of structuredClone do', () => {
  const shapes = fc.record({
    View: fc.constantFrom(...VIEWS),
    words: fc.nat(3),
    spare: fc.nat(2),
    start: fc.nat(3),
    tracks: fc.boolean(),
  });
  const property = fc.property(shapes, ({ View, words, spare, start, tracks }) => {
    const buffer = new ArrayBuffer(8 * words, { maxByteLength: 8 * (words + spare) });
    const offset = 8 * Math.min(start, words);
    const value = [
      buffer,
      new View(buffer, offset, tracks ? undefined : (8 * words - offset) / (View.BYTES_PER_ELEMENT ?? 1)),
    ];
    const lengths = ([copy, view]) =>
      [8 * words, copy.maxByteLength, offset].map((bytes) => {
        copy.resize(bytes);
        try {
          return [view.byteOffset, view.byteLength];
        } catch ({ name }) {
          return name;
        }
      });
    deepStrictEqual(lengths(clone(value)), lengths(structuredClone(value)));
  });
  fc.assert(property, { seed: 5, numRuns: 300 });
});

test("the user's shared memory is shared where it can be attached, and refused elsewhere", () => {
  const property = fc.property(layouts, (layout) => {
    const views = viewsOf(layout, (bytes) => new SharedArrayBuffer(bytes));
    expect(() => serialize(views)).toThrow(/SharedArrayBuffer cannot be shared.*slice/);
    const copies = unpack(structuredClone(pack(views, 'shared memory')));
    const last = history(copies).at(-1);
    deepStrictEqual(history(views)[0], last);
  });
  fc.assert(property, { seed: 6, numRuns: 200 });
  const growable = new SharedArrayBuffer(2, { maxByteLength: 4 });
  const [bytes, half] = unpack(
    structuredClone(pack([new Uint8Array(growable), new F16Bits(growable, 0, 1)], 'shared memory')),
  );
  growable.grow(4);
  expect([bytes.length, half instanceof F16Bits]).toEqual([4, true]);
});

test('arrays of a heap are copied, each as its own bytes, unless they have been freed', () => {
  const heap = new SharedArrayBuffer(1024);
  const [first, second] = [64, 128].map((offset) => new Uint8Array(heap, offset, 64));
  [first, second].forEach(markAllocated);
  for (const attaching of ['nothing', 'shared memory', 'anything']) {
    const buffers = unpack(pack([first, second], attaching)).map(({ buffer }) => buffer);
    expect(buffers).toEqual([new ArrayBuffer(64), new ArrayBuffer(64)]);
    expect(() => pack(heap, attaching)).toThrow(/whole heap/);
  }
  markFreed(second);
  for (const view of [second, second.subarray(8), new DataView(heap, 130, 2)])
    expect(() => serialize(new Map([[1, view]]))).toThrow(/has been freed/);
});

test('memory that is gone is refused, as by structuredClone', () => {
  const [moved, shrunk] = [new ArrayBuffer(8), new ArrayBuffer(8, { maxByteLength: 8 })];
  const values = [moved, ...[moved, shrunk].flatMap((one) => [new Int8Array(one, 4, 4), new DataView(one, 4, 4)])];
  structuredClone(moved, { transfer: [moved] });
  shrunk.resize(6);
  for (const value of values) expect(() => serialize(value)).toThrow(/gone|detached/);
});

test('values arrive however deep they are, through every kind of container', () => {
  const LINKS = [
    [(next) => ({ next }), (object) => object.next],
    [(next) => [1, next, 2], (array) => array[1]],
    [(next) => Object.assign([], { 9: next }), (array) => array[9]],
    [(next) => new Map([[next, 1]]), (map) => [...map.keys()][0]],
    [(next) => new Map([[1, next]]), (map) => map.get(1)],
    [(next) => new Set([next]), (set) => [...set][0]],
    [(cause) => Object.assign(Object.create(Error.prototype), { cause }), (error) => error.cause],
  ];
  const property = fc.property(fc.array(fc.constantFrom(...LINKS), { minLength: 1 }), (links) => {
    let value = 'bottom';
    for (let i = 0; i < 20_000; i++) value = links[i % links.length][0](value);
    value = clone(value);
    for (let i = 20_000 - 1; i >= 0; i--) value = links[i % links.length][1](value);
    expect(value).toBe('bottom');
  });
  fc.assert(property, { seed: 7, numRuns: 8 });
});

test('a value that never ends is refused at the stated depth', () => {
  const endless = () => Object.defineProperty({}, 'next', { get: endless, enumerable: true });
  expect(() => serialize(endless())).toThrow(/nested more than 1048576 deep/);
});
