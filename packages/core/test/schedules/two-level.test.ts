import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { COLLECTIVES } from '../../dist/runtime/calls/collectives.js';
import { hopsOf } from '../../dist/runtime/agreement-route.js';
import { TWO_LEVEL_COLLECTIVES, twoLevel } from '../../dist/schedules/algorithms/two-level.js';
import { Hosts } from '../../dist/schedules/hosts.js';
import { Segments, segmentLengthOf } from '../../dist/schedules/segments.js';
import { check } from './checker.js';

const hostsOf = (sizes) => Hosts.of(sizes.flatMap((size, host) => Array(size).fill(host)));
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const clusters = fc
  .array(fc.integer({ min: 1, max: 6 }), { minLength: 2, maxLength: 7 })
  .filter((sizes) => sizes.some((size) => size > 1));

function segmentsFor(
  name,
  sizes,
  { count, root = 0, segmentLength, counts, bytes = 4 * count, recordBytes = 4, widens = false },
) {
  const algorithm = twoLevel(hostsOf(sizes), { collective: name, bytes, recordBytes, widens });
  const shared = {
    collective: COLLECTIVES[name],
    size: sum(sizes),
    root,
    count,
    inputCounts: counts,
    outputCounts: counts,
  };
  return (rank) =>
    new Segments(algorithm, { ...shared, rank }, segmentLength ?? segmentLengthOf(algorithm, shared, recordBytes));
}

function verify(name, sizes, { uneven, inPlace = false, ...call }) {
  const size = sum(sizes);
  const counts = uneven ? Array.from({ length: size }, (_, rank) => (2 * rank + 1) % 4) : undefined;
  const count = name === 'barrier' || uneven ? 0 : call.count;
  const countOf = (from, to) => counts?.[name === 'allGather' ? from : to] ?? count;
  const segmentsOf = segmentsFor(name, sizes, { ...call, count, counts });
  check({ collective: name, size, root: call.root, countOf, inPlace, order: 'chained', segmentsOf, onHostsOnly: true });
}

describe.each(TWO_LEVEL_COLLECTIVES)('two-level %s', (name) => {
  const hasBlocks = name === 'allGather' || name === 'reduceScatter';

  test('is right on even and uneven hosts, from any root, along a chain and a tree', () => {
    const calls = fc.record({
      count: fc.nat(hasBlocks ? 3 : 14),
      root: fc.nat(),
      segmentLength: fc.constantFrom(2, 7, 100),
      inPlace: fc.boolean(),
      uneven: hasBlocks ? fc.boolean() : fc.constant(false),
      bytes: fc.constantFrom(0, 2 ** 30),
    });
    const property = fc.property(clusters, calls, (sizes, call) =>
      verify(name, sizes, { ...call, root: call.root % sum(sizes) }),
    );
    expect(fc.check(property, { seed: 16, numRuns: 200 })).toMatchObject({ failed: false, numRuns: 200 });
  });

  test('is right on many hosts of 8', () => {
    const sizes = Array(hasBlocks ? 20 : 128).fill(8);
    expect(() => verify(name, sizes, { count: hasBlocks ? 1 : 11, root: 77, segmentLength: 100 })).not.toThrow();
  });

  test('keeps the scratch memory of its segments in flight bounded', () => {
    for (const sizes of [[4, 4], [1, 64], [64, 1, 64], Array(128).fill(8)]) {
      const call = { count: 2 ** 30, recordBytes: 1, widens: true, bytes: 2 ** 30 };
      for (const rank of [0, sizes[0], sum(sizes) - 1]) {
        const segments = segmentsFor(name, sizes, call)(rank);
        expect(segments.schedule(0).scratch * (segments.depth ?? 4)).toBeLessThanOrEqual(
          (hasBlocks ? 96 : 20) * 2 ** 20,
        );
      }
    }
  });
});

test.each([
  ['allReduce', [4, 4], [1, 1]],
  ['allReduce', [3, 2, 5, 4], [1, 2, 2, 1]],
  ['reduce', [4, 4, 4], [1, 1, 1]],
  ['broadcast', [4, 4, 4], [0, 1, 1]],
  ['allGather', [2, 3, 4], [7, 6, 5]],
  ['reduceScatter', [4, 4], [4, 8]],
])('in %s on hosts of %j, each receives %j blocks from the others', (name, sizes, blocks) => {
  const [hosts, count] = [hostsOf(sizes), 2 ** 22];
  const received = sizes.map(() => 0);
  for (let rank = 0; rank < sum(sizes); rank++) {
    const segments = segmentsFor(name, sizes, { count })(rank);
    for (let segment = 0; segment < segments.length; segment++) {
      for (const { kind, peer, span } of segments.schedule(segment).steps)
        if (kind === 'recv' && hosts.hostOf(peer) !== hosts.hostOf(rank))
          received[hosts.hostOf(rank)] += span.count / count;
    }
  }
  expect(received).toEqual(blocks);
});

test.each([[[0, 0, 0]], [[0, 1, 2]], [[0, 1, 0, 1]], [[0, 0, 2, 2, 0]], [[]]])(
  'ranks on hosts %j stay flat',
  (names) => {
    expect(Hosts.of(names)).toBeUndefined();
  },
);

test.each([[[2, 2]], [[1, 5, 2]], [Array(17).fill(2)], [[3, ...Array(40).fill(1), 7]], [[2100, 2]]])(
  'the agreement gives each statement to each rank once, and only first ranks use the network (%#)',
  (sizes) => {
    const [hosts, size] = [hostsOf(sizes), sum(sizes)];
    const held = Array.from({ length: size }, (_, rank) => new Uint8Array(size).fill(1, rank, rank + 1));
    const routes = held.map((_, rank) => hopsOf(rank, size, hosts));
    const crossing = routes.flatMap((hops, rank) =>
      hops.flatMap(({ to }) => (hosts.hostOf(to) === hosts.hostOf(rank) ? [] : [rank, to])),
    );
    expect(crossing.filter((rank) => hosts.localRankOf(rank) > 0)).toEqual([]);
    const sendNext = (hops, rank) => {
      const owners = Array.from({ length: hops[0].count }, (_, i) => (hops[0].first + i) % size);
      if (!owners.every((owner) => held[rank][owner] > 0)) return false;
      for (const owner of owners) held[hops[0].to][owner]++;
      return hops.shift() !== undefined;
    };
    while (routes.map((hops, rank) => hops.length > 0 && sendNext(hops, rank)).includes(true));
    expect(held.every((counts) => counts.every((count) => count === 1))).toBe(true);
  },
);
