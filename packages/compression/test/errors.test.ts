import { allReduceCompressed, cast, none, powerSgd, quantize, randomK, topK } from '@tutti/compression';
import { expect, test } from 'vitest';
import { gradientOf, onRanks } from './world.js';

const error = (code, text) =>
  expect.objectContaining({ name: 'TuttiError', code, message: expect.stringContaining(text) });
const refusal = (text) => error('ERR_INVALID_ARGUMENT', text);

test.each([
  ...[0, -0.1, 1.5, NaN, Infinity, '0.1', undefined].flatMap((ratio) => [
    [() => topK({ ratio }), 'topK: `ratio` must be a number above 0 and at most 1'],
    [() => randomK({ ratio }), 'randomK: `ratio` must be a number above 0 and at most 1'],
  ]),
  [() => topK(0.01), 'the options must be an object with `ratio`, but are 0.01'],
  [() => topK({ k: 10 }), 'there is no option `k`'],
  [() => randomK({ ratio: 0.1, seed: 0.5 }), '`seed` must be an integer'],
  [() => cast('f32'), "must be 'f16' or 'bf16', but is 'f32'"],
  [() => quantize({ bits: 2 }), '`bits` must be 8 or 4, but is 2'],
  [() => quantize(), 'the options must be an object'],
  [() => powerSgd({ rank: 0, shape: [4, 4] }), '`rank` must be an integer of at least 1'],
  [() => powerSgd({ rank: 1 }), '`shape` must be an Array'],
  [() => powerSgd({ rank: 1, shape: [4, -1] }), '`shape[1]` must be an integer'],
])('bad settings %#', (make, text) => expect(make).toThrow(refusal(text)));

test('sizes past the limits are refused at once', async () => {
  await onRanks(1, (comm) =>
    expect(() =>
      allReduceCompressed(comm, new Uint8Array(2 ** 29 + 1), { compressor: none(), dtype: 'f8e4m3' }),
    ).toThrow(error('ERR_UNSUPPORTED', 'at most 536870912 f8e4m3')),
  );
  expect(() => topK({ ratio: 0.5 }).check(2 ** 29)).toThrow(error('ERR_UNSUPPORTED', 'Split the tensor'));
  expect(() => powerSgd({ rank: 2 ** 10, shape: [2 ** 20, 2 ** 20] })).toThrow(
    error('ERR_UNSUPPORTED', 'Lower the rank'),
  );
});

test('a bad call throws, changes nothing and takes no place in the order', () =>
  onRanks(2, async (comm) => {
    const [data, compressor] = [new Float32Array(8).fill(1), topK({ ratio: 0.5 })];
    const refuses = (text, options, given = data) =>
      expect(() => allReduceCompressed(comm, given, { compressor, residual: null, ...options })).toThrow(refusal(text));
    if (comm.rank === 1) {
      for (const Integers of [Int32Array, Uint8Array, Uint16Array, BigInt64Array])
        refuses('`data` must hold floats', {}, new Integers(8));
      refuses('`data` must hold floats', { dtype: 'f16' }, new Uint8Array(8));
      refuses('but is an Array of 2', {}, [1, 2]);
      refuses('but is null', {}, null);
      refuses('but is a DataView', {}, new DataView(new ArrayBuffer(8)));
      refuses('`dtype` converts nothing', { dtype: 'f16' });
      for (const op of ['max', 'prod', null, comm.preMulSum(2, 'f32')]) refuses("`op` must be 'sum' or 'avg'", { op });
      refuses('`compressor` must be a Compressor', { compressor: topK });
      refuses('`compressor` must be a Compressor', { compressor: undefined });
      for (const needy of [compressor, randomK({ ratio: 0.5 }), powerSgd({ rank: 1, shape: [2, 4] })])
        refuses('needs a `residual`: pass the same new Float32Array(8)', { compressor: needy, residual: undefined });
      refuses('`residual` must have 8 elements, as `data` does, but has 7', { residual: new Float32Array(7) });
      refuses('`residual` must be a Float32Array for f32 data', { residual: new Float64Array(8) });
      refuses('`residual` overlaps `data`', { residual: data });
      const whole = new Float32Array(15);
      refuses('`residual` overlaps `data`', { residual: whole.subarray(0, 8) }, whole.subarray(7));
      refuses('takes 9 elements, but `data` has 8', { compressor: powerSgd({ rank: 1, shape: [3, 3] }) });
      refuses('there is no option `out`', { out: data });
      refuses('`algorithm` cannot apply', { algorithm: 'ring' });
      refuses('`timeoutMs`', { timeoutMs: -1 });
      expect(() => allReduceCompressed(data, { compressor })).toThrow(refusal('`comm` must be a Communicator'));
    }
    expect(await allReduceCompressed(comm, data, { compressor: none() })).toEqual(new Float32Array(8).fill(2));
  }));

test('the data and the residual are busy while the call is pending', () =>
  onRanks(2, async (comm) => {
    const [data, residual, compressor] = [new Float32Array(8), new Float32Array(8), topK({ ratio: 0.5 })];
    if (comm.rank === 1) await new Promise((resolve) => setTimeout(resolve));
    const handle = allReduceCompressed(comm, data, { compressor, residual });
    if (comm.rank === 0) {
      const busy = error('ERR_BUFFER_BUSY', 'allReduceCompressed');
      expect(handle.done).toBe(false);
      expect(() => comm.allReduce(data)).toThrow(busy);
      expect(() => allReduceCompressed(comm, data.slice(), { compressor, residual })).toThrow(busy);
    }
    expect(await handle).toBe(data);
  }));

test('a residual that is transferred while the call is pending fails it', () =>
  onRanks(2, async (comm) => {
    const residual = new Float32Array(100);
    if (comm.rank === 1) await new Promise((resolve) => setTimeout(resolve));
    const handle = allReduceCompressed(comm, new Float32Array(100), { compressor: cast('f16'), residual });
    if (comm.rank === 0) structuredClone(residual, { transfer: [residual.buffer] });
    await expect(handle).rejects.toThrow(/transferred or resized/);
  }));

test.each([
  ['ratio', () => topK({ ratio: 0.1 }), () => topK({ ratio: 0.100001 })],
  ['seed', () => randomK({ ratio: 0.1, seed: 1 }), () => randomK({ ratio: 0.1, seed: 2 })],
  ['dtype', () => cast('f16'), () => cast('bf16')],
  ['bits', () => quantize({ bits: 8 }), () => quantize({ bits: 4 })],
  ['shape', () => powerSgd({ rank: 1, shape: [4, 16] }), () => powerSgd({ rank: 1, shape: [16, 4] })],
  ['kind', none, () => topK({ ratio: 1 })],
])('a compressor of another %s is a mismatch that shows both', (_, usual, odd) =>
  onRanks(3, async (comm) => {
    const compressor = comm.rank === 1 ? odd() : usual();
    const failure = await allReduceCompressed(comm, new Float32Array(64), { compressor, residual: null }).catch(
      (e) => e,
    );
    for (const make of [usual, odd]) expect(failure).toEqual(error('ERR_MISMATCH', make().name));
    expect(failure.ranks).toEqual([1]);
  }),
);

/** Sends what `compressor` does, after `spoil` has had it. */
function spoiling(compressor, spoil) {
  const through = (step, route) => (codec) =>
    step[route]({
      ...codec,
      encode(values, payload) {
        codec.encode(values, payload);
        spoil(new DataView(payload.buffer, payload.byteOffset, payload.length));
      },
    });
  const exchange = (step) => compressor.exchange({ gather: through(step, 'gather'), slices: through(step, 'slices') });
  return { ...compressor, exchange };
}

test.each([
  [() => topK({ ratio: 0.01 }), (view) => view.setUint32(view.byteLength - 4, 600, true), 'entry 5 has the index 600'],
  [() => topK({ ratio: 0.01 }), (view) => view.setUint32(view.byteLength - 4, 0, true), 'entry 5 has the index 0'],
  [() => quantize({ bits: 8 }), (view) => view.setFloat32(4, NaN, true), 'block 1 has the scale NaN'],
  [() => quantize({ bits: 4 }), (view) => view.setFloat32(0, -1, true), 'block 0 has the scale -1'],
])('a corrupt payload %# names its rank, and leaves the residual', (make, spoil, text) =>
  onRanks(3, async (comm) => {
    const residual = new Float32Array(600).fill(0.25);
    const options =
      comm.rank === 2 ? { compressor: spoiling(make(), spoil), residual: null } : { compressor: make(), residual };
    await expect(allReduceCompressed(comm, Float32Array.from(gradientOf(600, comm.rank)), options)).rejects.toEqual(
      error('ERR_ABORTED', `the payload of rank 2 is corrupt: ${text}`),
    );
    expect(residual).toEqual(new Float32Array(600).fill(0.25));
  }),
);
