// Ranks call on overlapping communicators in any order, and their votes arrive in any order. Each GPU runs one kernel at a
// time, and a kernel ends only together with its peers, which is all that NCCL promises.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Messenger } from '../dist/messenger.js';
import { Ballot } from '../dist/nccl/ballot.js';
import { LaunchOrder } from '../dist/nccl/launch-order.js';

const RANKS = 20;
const CALLS = 3;
const ranks = [...Array(RANKS).keys()];

/** Returns each rank's launches, in order. `pick(n)` chooses which of n possible events comes next. */
function play(communicators, pick, votes) {
  const events = [];
  const launches = ranks.map(() => []);
  const orders = ranks.map(() => new LaunchOrder());
  const messengers = ranks.map(() => new Messenger());
  for (const from of ranks) {
    const inTransit = ranks.map(() => []);
    messengers[from].transmit = (to, message) => {
      inTransit[to].push(JSON.stringify(message));
      events.push(() => messengers[to].receive(from, JSON.parse(inTransit[to].shift())));
    };
  }
  communicators.forEach((members, index) =>
    members.forEach((own, rank) => {
      const order = orders[own];
      let ballot;
      const ask = (call) => {
        ballot ??= new Ballot(messengers[own], `${index}`, { rank, members });
        const turn = order.propose(`${index}`);
        turn.granted.finally(() =>
          events.push(() => {
            launches[own].push(`${index} ${call}`);
            order.end(turn);
            if (call + 1 < CALLS) events.push(() => ask(call + 1));
          }),
        );
        if (votes) ballot.cast({ stamp: turn.stamp, isOnly: false }, ({ stamp }) => order.decide(turn, stamp));
        else order.decide(turn, turn.stamp);
      };
      events.push(() => ask(0));
    }),
  );
  while (events.length > 0) events.splice(pick(events.length), 1)[0]();
  return launches;
}

/** How many calls finish before the GPUs deadlock. */
function countFinished(communicators, launches) {
  for (let finished = 0; ; finished++) {
    const membersOf = (call) => communicators[parseInt(call)];
    const runs = (call) => call !== undefined && membersOf(call).every((rank) => launches[rank][0] === call);
    const call = launches.map(([first]) => first).find(runs);
    if (call === undefined) return finished;
    for (const rank of membersOf(call)) launches[rank].shift();
  }
}

const finishesAll = (votes) =>
  fc.property(
    fc.array(fc.shuffledSubarray(ranks, { minLength: 2 }), { minLength: 2, maxLength: 6 }),
    fc.infiniteStream(fc.noBias(fc.nat())),
    (communicators, choices) => {
      const launches = play(communicators, (count) => choices.next().value % count, votes);
      return countFinished(communicators, launches) === CALLS * communicators.length;
    },
  );
const SEEDED = { seed: 1, numRuns: 200, endOnFailure: true };

test('every call is launched, and in an order that cannot deadlock', () => fc.assert(finishesAll(true), SEEDED));

test('without the votes, this check finds a deadlock', () => {
  expect(fc.check(finishesAll(false), SEEDED).failed).toBe(true);
});
