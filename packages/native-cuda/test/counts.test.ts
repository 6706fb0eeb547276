// What each kind of work costs in launches, copies and waits on the host. A wait is the host learning that work has ended.
import { expect } from 'vitest';
import { onDouble } from './double/environment.js';
import { beside, runWorld } from './gpu/worlds.js';
import { CUDA_DOUBLE, testWith } from '../../../tools/conformance/harness/needs.js';

const test = testWith(...CUDA_DOUBLE).concurrent;
const run = async (mode, settings) =>
  runWorld(beside('double/counts.js', import.meta.url), mode, 2, '', await onDouble({ DOUBLE_TRACE: 1, ...settings }));
const any = expect.any(Number);
const folds = (count) => ({ write_table: count, fold: count });

const launches = (counts) => ({ ...counts, wide: undefined, wait: undefined });

test('over NCCL', async () => {
  const [first, second] = await run('threads');
  expect(first.queued.stalled).toEqual({ nccl: 32 });
  expect(first.buckets.stalled).toEqual({ nccl: 4, copy_ranges: 8 });
  for (const { bucket, message, shifted, pinned } of [first, second]) {
    expect(bucket).toEqual({ copy_ranges: 2, nccl: 1, wide: 2 * 1000 * 1024, wait: 4 });
    expect(launches(message)).toEqual({ DtoH: 1, HtoD: 1 });
    // Of 65,534 bytes, all but the first 16 and the last 30 take one wide load of the target and two of the source.
    expect(shifted).toEqual({ ...folds(1), wide: 3 * 65_488, wait: 1 });
    expect(pinned).toEqual({ DtoH: 1, wait: 1 });
  }
});

test.each([
  ['threads', {}, {}],
  ['processes', { DOUBLE_IPC: 1, TUTTI_CUDA_SHARING: 'direct' }, { import: any }],
])('%s on one GPU fold in place, with no copy through the host', async (mode, settings, imports) => {
  const [leader, follower] = await run(mode, { DOUBLE_GPUS: 1, ...settings });
  expect(leader.queued.stalled).toEqual({ ...folds(32), ...imports });
  expect(leader.buckets.stalled).toEqual({ ...folds(4), copy_ranges: 8, ...imports });
  expect(launches(leader.bucket)).toEqual({ ...folds(1), copy_ranges: 2, ...imports });
  expect([launches(leader.message), launches(follower.message)]).toEqual([{ DtoD: 2 }, {}]);
  expect([launches(follower.queued.inAll), launches(follower.bucket)]).toEqual([{}, { copy_ranges: 2 }]);
});

test('a bucket that is staged through the host is packed on the GPU too', async () => {
  const [{ bucket }] = await run('threads', { DOUBLE_GPUS: 1, TUTTI_CUDA_SHARING: 'staged' });
  expect(bucket.copy_ranges).toBe(2);
  expect(bucket.DtoH + bucket.HtoD).toBeLessThan(10);
});
