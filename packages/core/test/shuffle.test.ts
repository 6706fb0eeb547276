// What the conformance suite cannot ask of every backend: scratch memory, and arrays that change under a pending call.
import { initAll } from '@tutti/core';
import { wasmCpu } from '@tutti/wasm-cpu';
import { expect, onTestFinished, test } from 'vitest';

/** As the manual has it, for a shared heap. */
const BATCH_BYTES = 2 * 2 ** 20;

/** Two ranks whose scratch goes through `borrow(bytes, take)`. */
async function world(borrow = (bytes, take) => take(), givenBack = (bytes) => bytes) {
  const open = async (...all) => {
    const link = await wasmCpu.open(...all);
    const { memory } = link;
    const [take, give] = [memory.borrow.bind(memory), memory.giveBack.bind(memory)];
    memory.borrow = (bytes) => borrow(bytes, () => take(bytes));
    memory.giveBack = (block) => (givenBack(block.length), give(block));
    return link;
  };
  const comms = await initAll(2, { backend: { ...wasmCpu, name: 'watched', open } });
  onTestFinished(() => Promise.all(comms.map((comm) => comm.close())));
  return comms;
}

const alternating = (rows) => new Uint8Array(rows).map((_, row) => row % 2);

test('scratch does not grow with the rows, and is all given back', async () => {
  let [held, most] = [0, 0];
  const comms = await world(
    (bytes, take) => ((most = Math.max(most, (held += bytes))), take()),
    (bytes) => (held -= bytes),
  );
  const mostFor = async (rows) => {
    await Promise.all(comms.map((comm) => comm.shuffle({ x: new Float64Array(rows) }, alternating(rows))));
    return most;
  };
  const few = await mostFor(200_000);
  expect([await mostFor(2_000_000), held]).toEqual([few, 0]);
  expect(few).toBeGreaterThan(0);
  expect(few).toBeLessThan(2 * BATCH_BYTES);
});

test('it works with a full heap', async () => {
  const comms = await world(() => {
    throw new Error('no room');
  });
  const x = (rank) => Int32Array.from({ length: 300_000 }, (_, row) => 2 * row + rank);
  const handles = comms.map((comm) => comm.shuffle({ x: x(comm.rank) }, alternating(300_000)));
  const wanted = [...x(0), ...x(1)].filter((value) => value % 4 >= 2);
  expect((await Promise.all(handles))[1].x.join()).toBe(wanted.join());
});

test.each([
  ['`destinations` was changed', (_, to) => (to[0] = 0)],
  ['`destinations` was changed', (_, to) => (to[0] = 7)],
  ['a column was changed', ({ name }) => (name[0] = 1)],
  ['a column was changed', ({ name }) => (name.length = 1)],
  ['transferred', ({ x }) => structuredClone(x, { transfer: [x.buffer] })],
])('a pending shuffle fails on every rank when it finds that %s', async (cause, change) => {
  const [first, second] = await world();
  const rows = () => [{ x: Int32Array.of(1, 2), name: ['a', 'b'] }, [1, 0]];
  const changed = rows();
  const handles = [first.shuffle(...changed)];
  change(...changed);
  handles.push(second.shuffle(...rows()));
  const failed = { reason: { code: 'ERR_ABORTED', ranks: [0], message: expect.stringContaining(cause) } };
  expect(await Promise.allSettled(handles)).toMatchObject([failed, failed]);
});
