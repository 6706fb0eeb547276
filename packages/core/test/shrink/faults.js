// What the seeded schedules do to ranks.
export const TIMEOUT = 1000;

export function generator(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  const unit = () => {
    state = (state + 0x6d2b79f5) | 0;
    const mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    return (Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35) >>> 0) / 2 ** 32;
  };
  const pick = (list) => list[Math.floor(unit() * list.length)];
  return { unit, pick, below: (count) => Math.floor(unit() * count) };
}

/** Calls back just before the `count`-th message of a type. */
export function before(sim, type, count, act) {
  const earlier = sim.onMessage;
  sim.onMessage = (from, sent) => {
    earlier?.(from, sent);
    if (sent === type && count-- === 0) act(from);
  };
}

/** Each does something to some ranks, at a moment near those at which the agreement moves. */
export const FAULTS = {
  death: (sim, ranks, at, random) => ranks.forEach((rank) => sim.kill(rank, at(), random.below(2 * sim.size))),
  silence(sim, ranks, at, random) {
    for (const [rank, from] of ranks.map((one) => [one, at()])) sim.hang(rank, from, from + duration(random));
  },
  partition(sim, ranks, at, random) {
    const [from, length] = [at(), duration(random)];
    const noticedAt = length === Infinity && random.unit() < 0.5 ? from + 2 * TIMEOUT * random.unit() : undefined;
    sim.cut((a, b) => ranks.includes(a) !== ranks.includes(b), from, from + length, noticedAt);
  },
  'cut links'(sim, ranks, at, random) {
    const pairs = new Set(
      ranks.flatMap((a) => [a * sim.size + random.below(sim.size), random.below(sim.size) * sim.size + a]),
    );
    const from = at();
    sim.cut((a, b) => pairs.has(a * sim.size + b), from, from + duration(random));
  },
};

const duration = (random) =>
  random.pick([Infinity, 3 * TIMEOUT * random.unit(), TIMEOUT * (0.9 + 0.3 * random.unit())]);
