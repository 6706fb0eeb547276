import { readFileSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import { allReduceCompressed, powerSgd, randomK, topK } from '@tutti/compression';
import { launch } from '@tutti/core';
import { describe, expect, test } from 'vitest';
import resume, { STATEFUL } from './jobs/resume.js';
import { EVERY, onRanks } from './world.js';

const fixture = (name) => readFileSync(new URL(`fixtures/${name}.v1.bin`, import.meta.url));
const refusal = (text) =>
  expect.objectContaining({ code: 'ERR_INVALID_ARGUMENT', message: expect.stringMatching(text) });

/** The state with a change, under a checksum that fits. */
function edited(saved, edit) {
  const bytes = Buffer.from(saved);
  edit(bytes);
  bytes.writeUInt32LE(crc32(bytes.subarray(0, -4)), bytes.length - 4);
  return bytes;
}

test('five steps, save, restore in new processes and five more give the bits of ten', async () => {
  const checkpoints = await onRanks(3, (comm) => resume(comm, { from: 0, to: 5 }));
  const data = { from: 5, to: 10, checkpoints };
  const options = { ranks: 3, mode: 'processes', backend: 'wasm-cpu', data };
  expect(await launch(new URL('jobs/resume.js', import.meta.url), options)).toEqual(
    await onRanks(3, (comm) => resume(comm, { from: 0, to: 10 })),
  );
});

describe('format version 1', () => {
  test('the committed states are those of five steps, and open', async () => {
    const [ends] = await onRanks(3, (comm) => resume(comm, { from: 0, to: 5 }));
    for (const [name, make] of Object.entries(STATEFUL)) {
      const compressor = make();
      compressor.restore(fixture(name));
      expect(compressor.save()).toEqual(ends[name].state);
    }
  });

  test('its layout is the documented one, with the checksum of zlib', () => {
    const name = 'randomK({ ratio: 0.1, seed: 5 })';
    const laidOut = Buffer.from(`TUTC\x01\0\0\0\x20\0\0\0${name}\x05\0\0\0\0\0\0\0sum.`, 'latin1');
    expect(fixture('random-k')).toEqual(edited(laidOut, () => {}));
  });

  test('a restored randomK draws what it always has', async () => {
    const checkpoints = [{ 'random-k': { state: fixture('random-k') } }];
    const [
      {
        'random-k': { result },
      },
    ] = await onRanks(1, (comm) => resume(comm, { from: 5, to: 6, checkpoints }));
    expect([...result.keys()].filter((i) => result[i] !== 0)).toEqual([
      7, 20, 27, 37, 46, 59, 62, 79, 87, 94, 101, 115,
    ]);
  });
});

test.each(EVERY)('$name refuses every cut and every changed byte, and stays as it was', ({ make }) => {
  const compressor = make([12, 10]);
  const saved = compressor.save();
  for (let at = 0; at < saved.length; at++) {
    expect(() => compressor.restore(saved.subarray(0, at))).toThrow(refusal(/corrupt/));
    expect(() => compressor.restore(saved.with(at, saved[at] ^ (1 << (at % 8))))).toThrow(refusal(/^\S+ restore: /));
  }
  expect(() => compressor.restore(Uint8Array.of(...saved, 10))).toThrow(refusal(/corrupt/));
  expect(compressor.save()).toEqual(saved);
  compressor.restore(Uint8Array.of(0, ...saved).subarray(1));
});

test('restore says what is wrong', () => {
  const [power, random] = [STATEFUL['power-sgd'](), STATEFUL['random-k']()];
  const refuses = (compressor, bytes, text) => expect(() => compressor.restore(bytes)).toThrow(refusal(text));
  refuses(power, [...power.save()], /must be the Uint8Array that .save. returned, but is an Array/);
  refuses(power, Buffer.from('{"state": [1, 2, 3, 4]}'), /not a compressor's saved state/);
  refuses(
    power,
    edited(power.save(), (bytes) => (bytes[4] = 2)),
    /format version 2.*reads version 1/,
  );
  refuses(power, random.save(), /saved by randomK.*but this is powerSgd/);
  refuses(powerSgd({ rank: 2, shape: [10, 12] }), power.save(), /shape: \[12, 10\].*shape: \[10, 12\]/);
  refuses(topK({ ratio: 0.2 }), topK({ ratio: 0.1 }).save(), /saved by topK\({ ratio: 0.1 }\)/);
  refuses(
    power,
    edited(power.save(), (bytes) => bytes.writeFloatLE(NaN, bytes.length - 8)),
    /factor is out of range/,
  );
  refuses(
    random,
    edited(random.save(), (bytes) => (bytes[bytes.length - 5] = 255)),
    /steps is out of range/,
  );
});

test.each(Object.keys(STATEFUL))('%s restored on one rank alone is a mismatch', (name) =>
  onRanks(3, async (comm) => {
    const compressor = STATEFUL[name]();
    if (comm.rank === 2) compressor.restore(fixture(name));
    await expect(
      allReduceCompressed(comm, new Float32Array(120), { compressor, residual: null }),
    ).rejects.toMatchObject({
      code: 'ERR_MISMATCH',
      ranks: [2],
      message: expect.stringMatching(/randomK after 5 steps|powerSgd from the state/),
    });
  }),
);

test('ranks in one thread cannot share a compressor that has a state', async () => {
  const compressor = randomK({ ratio: 0.5 });
  await onRanks(2, (comm) =>
    expect(allReduceCompressed(comm, new Float32Array(8), { compressor, residual: null })).rejects.toThrow(
      /in use by a pending call. Make a compressor for each tensor on each rank/,
    ),
  );
  await onRanks(1, (comm) => allReduceCompressed(comm, new Float32Array(8), { compressor, residual: null }));
});
