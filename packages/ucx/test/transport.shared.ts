// The transport's promises, at the level of its sends and receives. Two of them share this thread, so a rank that is not
// polled is one that has been paused.
import { describe, expect } from 'vitest';
import { testWith, UCX, ucxVersion } from '../../../tools/conformance/harness/needs.js';
import { node, script } from '../../../tools/conformance/harness/processes.js';

const PAIR = `
  import { transport } from '${new URL('../dist/link/open.js', import.meta.url)}';
  const rounds = [];
  const groupOf = (rank, round = 0) => ({
    rank, size: 2, placement: 'threads', neighbours: [1 - rank], hasExited: () => false,
    exchange: (value) => new Promise((resolve) => {
      const all = (rounds[round++] ??= []);
      all[rank] = { value, resolve };
      if (all[1 - rank]) for (const one of all) one.resolve(all.map(({ value }) => value));
    }),
  });
  const [notes, gone] = [[], []];
  const events = { note: (from, _, bytes) => notes.push(bytes[0]), expects: () => true, gone: (rank) => gone.push(rank) };
  const [a, b] = await Promise.all([0, 1].map((rank) =>
    transport.prepared(() => transport.open(groupOf(rank), { localRanks: [0, 1], processes: [] }, events))));
  const route = (rank, context = 1) => ({ rank, members: [0, 1], contexts: [context, context] });
  const until = (holds, ...polled) => {
    for (const limit = Date.now() + 10_000; !holds() && Date.now() < limit;) for (const one of polled) one.progress.poll();
  };
  const heap = new WebAssembly.Memory({ initial: 1024, maximum: 1024, shared: true }).buffer;
  const pattern = (at, length) => {
    const bytes = new Uint8Array(heap, at, length);
    for (let i = 0; i < length; i++) bytes[i] = 1 + (i % 251);
    return bytes;
  };
  const isPattern = (bytes) => bytes.every((value, i) => value === 1 + (i % 251));
  const done = {};
  /** Everything that a sent before has been taken once this returns. */
  const flush = () => {
    const before = notes.length;
    a.post(1, 2, Uint8Array.of(7), new Uint8Array(0));
    until(() => notes.length > before, a, b);
    return notes.length > before;
  };`;

async function onPair(env, body) {
  const end = `await Promise.all([a.close(1000), b.close(1000)]);`;
  const { status, stderr, records } = await node([script(PAIR + body + end)], env).done;
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  return records[0];
}

export function transportTests(version) {
  describe.each(['tcp', 'sysv,cma'])(`${version} over %s`, (lanes) => {
    const test = testWith(...UCX, version);
    const env = { ...ucxVersion(version), UCX_TLS: lanes };

    if (lanes === 'tcp')
      test('a long eager transfer ends without a word from its receiver', async () => {
        const body = `
        const into = new Uint8Array(heap, 2 ** 25, 300_000);
        a.send(route(0), 1, 5, true, pattern(0, into.length), () => (done.sent = true));
        until(() => done.sent, a);
        const isSent = done.sent;
        b.recv(route(1), 0, 5, true, into, () => (done.received = true));
        until(() => done.received, b);
        console.log(JSON.stringify({ isSent, isRight: done.received && isPattern(into) }));`;
        expect(await onPair(env, body)).toEqual({ isSent: true, isRight: true });
      });

    test('a receive that is posted at any step of a long eager transfer gets all of it', async () => {
      const body = `
        const wrong = [];
        for (let steps = 0; steps < 8; steps++) {
          const into = new Uint8Array(heap, 2 ** 25, 2e6).fill(0);
          let isDone = false;
          a.send(route(0), 1, steps, true, pattern(0, into.length), () => {});
          for (let i = 0; i < steps; i++) b.progress.poll();
          b.recv(route(1), 0, steps, true, into, () => (isDone = true));
          flush();
          until(() => isDone, a, b);
          if (!isDone || !isPattern(into)) wrong.push(steps);
        }
        console.log(JSON.stringify({ wrong }));`;
      expect(await onPair(env, body)).toEqual({ wrong: [] });
    });

    test('after a cancel at any step, nothing is written, no changed bytes are accepted, and the stream goes on', async () => {
      const body = `
        const faults = [];
        let cancelled = 0;
        for (let steps = 0, context = 3; steps < 12; steps++) for (const side of ['sender', 'receiver']) {
          // It spans two registered regions, and is more than a socket holds.
          const [data, into] = [pattern(3e6, steps % 2 ? 6e6 : 9e5), new Uint8Array(heap, 2 ** 25, steps % 2 ? 6e6 : 9e5).fill(0)];
          let isAccepted = false;
          context++;
          b.recv(route(1, context), 0, 0, true, into, () => (isAccepted = true));
          a.send(route(0, context), 1, 0, true, data, () => {});
          for (let i = 0; i < steps; i++) (b.progress.poll(), i % 3 === 2 && a.progress.poll());
          if (isAccepted) continue;
          cancelled++;
          const start = performance.now();
          if (side === 'sender') a.cancel(route(0, context));
          else b.cancel(route(1, context));
          if (performance.now() - start > 1000) faults.push([side, steps, 'slow']);
          (side === 'sender' ? data : into).fill(0);
          if (!flush()) faults.push([side, steps, 'stuck']);
          if (side === 'sender' && isAccepted && !isPattern(into)) faults.push([side, steps, 'changed']);
          if (side === 'receiver' && (isAccepted || into.some(Boolean))) faults.push([side, steps, 'written']);
          a.cancel(route(0, context));
          b.cancel(route(1, context));
          flush();
        }
        console.log(JSON.stringify({ faults, gone, wasTried: cancelled > 8 }));`;
      expect(await onPair(env, body)).toEqual({ faults: [], gone: [], wasTried: true });
    });
  });
}
