import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Lender } from '../dist/wire/lender.js';
import { Wire } from '../dist/wire/wire.js';

/** A wire whose stream is a test double: it holds each write until `deliver` hands it on in pieces. */
function end() {
  const [notes, departures, writes] = [[], [], []];
  const events = {
    note: (_, context, bytes) => notes.push([context, [...bytes]]),
    expects: () => true,
    gone: (_, departure) => departures.push(departure),
  };
  const wire = new Wire(0, 1, events);
  wire.writer.attach({ write: (pieces, drained) => (writes.push({ pieces, drained }), false) });
  return { wire, notes, departures, writes };
}

/** Alternates between the two ways in which a socket reads. */
function deliver(from, { wire: { reader } }, step) {
  const write = from.writes.shift();
  for (const piece of write?.pieces ?? []) {
    for (let at = 0, turn = 0; at < piece.length; turn++) {
      const destination = turn % 2 ? reader.destination() : undefined;
      const bytes = piece.subarray(at, at + Math.min(step, destination?.length ?? step));
      if (destination === undefined) reader.feed(bytes);
      else {
        destination.set(bytes);
        reader.filled(bytes.length);
      }
      at += bytes.length;
    }
  }
  write?.drained();
  return write !== undefined;
}

const transfer = (key, bytes, done) => ({ local: 1, remote: 1, key, bytes, length: bytes.length, done, offset: 0 });
const pattern = (length, salt) => Uint8Array.from({ length }, (_, i) => (i * 31 + salt) % 251);
const header = (...words) => new Uint8Array(Uint32Array.from(words).buffer);

test('notes and transfers survive any cutting of the stream, whichever side comes first', () => {
  const item = fc.record({
    kind: fc.constantFrom('note', 'eager', 'bulk'),
    key: fc.nat(1),
    length: fc.oneof(fc.nat(40), fc.nat(70_000)),
  });
  const property = fc.property(
    fc.array(item, { maxLength: 8 }),
    fc.constantFrom(7, 100, 5000, 1e6),
    fc.boolean(),
    (items, step, late) => {
      const [a, b] = [end(), end()];
      const pump = () => {
        while (deliver(a, b, step) || deliver(b, a, step));
      };
      let done = 0;
      const [sent, received] = [
        items.map(({ length }, i) => pattern(length, i)),
        items.map(({ length }) => new Uint8Array(length)),
      ];
      items.forEach(({ kind, key }, i) => {
        if (kind === 'note') a.wire.post(key, sent[i].subarray(0, 3), sent[i].subarray(3), () => done++);
        else
          a.wire.send(
            transfer(key, sent[i], () => done++),
            kind === 'eager',
          );
      });
      if (late) pump();
      items.forEach(
        ({ kind, key }, i) =>
          kind !== 'note' &&
          b.wire.recv(
            transfer(key, received[i], () => done++),
            kind === 'eager',
          ),
      );
      pump();
      items.forEach(({ kind }, i) => kind === 'note' && received[i].set(b.notes.shift()[1]));
      expect(Buffer.concat(received).equals(Buffer.concat(sent))).toBe(true);
      expect([done, b.departures]).toEqual([items.reduce((sum, { kind }) => sum + (kind === 'note' ? 1 : 2), 0), []]);
    },
  );
  fc.assert(property, { seed: 9, numRuns: 100 });
});

test('no stream throws, or writes outside a posted receive', () => {
  const word = fc.oneof(fc.nat(7), fc.nat(40), fc.constantFrom(2 ** 20 + 1, 2 ** 32 - 1));
  const frame = fc.tuple(fc.nat(7), fc.constant(1), fc.nat(1), word).map((words) => header(...words));
  const property = fc.property(
    fc.array(fc.oneof({ weight: 3, arbitrary: frame }, fc.uint8Array({ maxLength: 40 }))),
    (pieces) => {
      const { wire, departures } = end();
      const memory = new Uint8Array(64).fill(0xaa);
      wire.recv(
        transfer(0, memory.subarray(16, 32), () => {}),
        false,
      );
      wire.recv(
        transfer(1, memory.subarray(32, 48), () => {}),
        true,
      );
      for (const piece of pieces) wire.reader.feed(piece);
      expect([...memory.subarray(0, 16), ...memory.subarray(48)]).toEqual(Array(32).fill(0xaa));
      expect(departures.length).toBeLessThanOrEqual(1);
    },
  );
  fc.assert(property, { seed: 10, numRuns: 3000 });
});

test.each([
  [header(1, 0, 0, 2 ** 32 - 1), /past its limit/],
  [header(99, 0, 0, 0), /unknown type/],
])('a bad header loses the peer, which is not taken to have exited', (bytes, why) => {
  const { wire, departures } = end();
  wire.reader.feed(bytes);
  expect(departures).toEqual([{ how: 'silent', why: expect.stringMatching(why) }]);
});

test('data that runs too far ahead of its receives loses the peer', () => {
  const { wire, departures } = end();
  const frame = Buffer.concat([header(2, 1, 0, 65_536), new Uint8Array(65_536)]);
  for (let i = 0; i < 4200; i++) wire.reader.feed(frame);
  expect(departures).toEqual([{ how: 'silent', why: expect.stringMatching(/ahead of their receives/) }]);
});

test('a send that is cancelled in mid-write is never accepted', () => {
  const [a, b] = [end(), end()];
  const data = pattern(1000, 1);
  let accepted = false;
  a.wire.send(
    transfer(0, data, () => {}),
    false,
  );
  b.wire.recv(
    transfer(0, new Uint8Array(1000), () => (accepted = true)),
    false,
  );
  deliver(b, a, 1e6);
  a.wire.cancel(1);
  data.fill(0);
  a.wire.post(1, Uint8Array.of(5), new Uint8Array(0));
  while (deliver(a, b, 1e6));
  expect([accepted, b.notes]).toEqual([false, [[1, [5]]]]);
});

/** Two ends on one heap, and a long transfer in it that the first has sent. */
function lending() {
  const memory = new WebAssembly.Memory({ initial: 4, maximum: 4, shared: true });
  const [a, b] = [end(), end()];
  const lenders = [0, 64].map(
    (at) => new Lender({ memory, keep: (bytes) => new Uint8Array(memory.buffer, at, bytes) }),
  );
  [a, b].forEach(({ wire }, i) => wire.shareHeap(lenders[i]));
  const [sent, into, ended] = [new Uint8Array(memory.buffer, 128, 100_000), new Uint8Array(100_000), []];
  sent.set(pattern(sent.length, 3));
  a.wire.send(
    transfer(0, sent, () => ended.push('send')),
    true,
  );
  const crossed = a.writes[0].pieces.reduce((sum, { length }) => sum + length, 0);
  deliver(a, b, 7);
  const receive = () => (
    b.wire.recv(
      transfer(0, into, () => ended.push('recv')),
      true,
    ),
    deliver(b, a, 7)
  );
  return { lender: lenders[0], sent, into, ended, crossed, receive };
}

test('a transfer in a shared heap crosses as its address, and its send ends once it has been copied', () => {
  const { sent, into, ended, crossed, receive } = lending();
  expect([crossed, ended]).toEqual([32, []]);
  receive();
  expect([ended, Buffer.from(into).equals(sent)]).toEqual([['recv', 'send'], true]);
});

test('a loan that its sender has recalled is never accepted, even once its word serves another communicator', () => {
  const { lender, sent, ended, receive } = lending();
  lender.recall(1);
  lender.lend(2, sent.fill(0));
  receive();
  expect(ended).toEqual([]);
});

test('a receive that is posted in the middle of its transfer gets all of it', () => {
  const [a, b] = [end(), end()];
  const [sent, into] = [pattern(1_200_000, 1), new Uint8Array(1_200_000)];
  let done = 0;
  b.wire.isBetweenReads = () => true;
  a.wire.send(
    transfer(0, sent, () => done++),
    true,
  );
  const [head, part] = a.writes[0].pieces;
  a.writes[0].pieces = [part.subarray(5000)];
  for (const bytes of [head, part.subarray(0, 5000)]) b.wire.reader.feed(bytes);
  b.wire.recv(
    transfer(0, into, () => done++),
    true,
  );
  expect(b.wire.reader.destination().buffer).toBe(into.buffer);
  while (deliver(a, b, 300_000));
  expect([done, Buffer.from(into).equals(sent)]).toEqual([2, true]);
});
