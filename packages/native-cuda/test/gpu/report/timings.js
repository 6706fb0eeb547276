// One rank's timings, in microseconds a call. `torch_speeds.py` takes the same ones in the same way.
import { withDriver } from '../busy.js';

const SAMPLES = 5;
const SHORT_BYTES = 1024;
const WIDTHS = { f32: 4, bf16: 2, f16: 2 };

/** The median of a few runs of `rounds` calls, after one that warms up. */
async function time(rounds, run) {
  const samples = [];
  for (let sample = 0; sample <= SAMPLES; sample++) {
    const start = performance.now();
    await run(rounds);
    samples.push((1000 * (performance.now() - start)) / rounds);
  }
  return samples.slice(1).sort((a, b) => a - b)[Math.floor(SAMPLES / 2)];
}

const queued = (call) => (count) => Promise.all(Array.from({ length: count }, call));
const awaited = (call) => async (count) => {
  for (let round = 0; round < count; round++) await call();
};

const MEASURES = {
  async folds({ device }, { bytes, rounds }) {
    const times = {};
    for (const [dtype, width] of Object.entries(WIDTHS)) {
      const length = bytes / width;
      const [source, target] = [device.alloc(dtype, length + 1), device.alloc(dtype, length)];
      for (const shift of [0, 1]) {
        const operand = source.subarray(shift, shift + length);
        times[`${dtype} ${shift}`] = await time(
          rounds,
          queued(() => device.reduce('sum', operand, target)),
        );
      }
      source.dispose();
      target.dispose();
    }
    return times;
  },

  async copy({ device }, { bytes, rounds }) {
    const buffers = [device.alloc('u8', bytes), device.alloc('u8', bytes)];
    const [from, to] = buffers.map((buffer) => device.addressOf(buffer));
    await device.synchronize();
    const copy = await time(rounds, (count) => {
      withDriver(device, (cuda, stream) => {
        for (let round = 0; round < count; round++) cuda.cuMemcpyDtoDAsync(to, from, bytes, stream);
      });
      return device.synchronize();
    });
    for (const buffer of buffers) buffer.dispose();
    return { copy };
  },

  async short(comm, { rounds }) {
    // A buffer is busy until its call settles, so queued calls need one each.
    const buffers = Array.from({ length: 4 * rounds }, () => comm.device.alloc('f32', SHORT_BYTES / 4));
    return {
      awaited: await time(
        buffers.length,
        awaited(() => comm.allReduce(buffers[0])),
      ),
      queued: await time(
        buffers.length,
        queued((_, i) => comm.allReduce(buffers[i])),
      ),
    };
  },

  async long(comm, { bytes, rounds }) {
    const times = {};
    for (const dtype of ['f32', 'bf16']) {
      const buffer = comm.device.alloc(dtype, bytes / WIDTHS[dtype]);
      times[`long ${dtype}`] = await time(
        Math.ceil(rounds / 10),
        awaited(() => comm.allReduce(buffer)),
      );
      buffer.dispose();
    }
    return times;
  },
};

export default async function main(comm, data) {
  const { measures, ...sizes } = JSON.parse(data);
  const times = {};
  for (const name of measures) Object.assign(times, await MEASURES[name](comm, sizes));
  return times;
}
