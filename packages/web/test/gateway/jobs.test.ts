// Jobs whose processes fail or lie on other hosts, while they have visitors.
import { expect, test } from 'vitest';
import { hosts } from '../../../../tools/conformance/harness/namespaces.js';
import { finish, newRendezvous, sizesOf, startMembers, startVisitors } from './world.js';

const OVER_TCP = { TUTTI_SHARED_HEAP: '0' };

/** Ends the job. Every rank must have the same state, and each gateway's process must end by itself. */
async function expectOneWorld(members, gateways) {
  const [state, ...others] = await finish(members);
  const ends = await Promise.all(gateways.map(({ done }) => done));
  for (const other of [...others, ...ends.flatMap(({ records }) => records.at(-1).states)])
    expect(other).toEqual(state);
  expect([state.step > 0, ends.map(({ status }) => status)]).toEqual([true, gateways.map(() => 0)]);
}

test('a job survives the loss of rank 0 and of a gateway, and takes visitors afterwards', async () => {
  const rendezvous = await newRendezvous();
  const [first, second] = startMembers(rendezvous, 2, ['steps'], OVER_TCP);
  const reaches = sizesOf(second);
  const [doomed, kept] = [startVisitors(rendezvous, 3), startVisitors(rendezvous, 1)];
  await reaches(6);
  first.child.kill('SIGKILL');
  await reaches(5);
  doomed.child.kill('SIGKILL');
  await reaches(2);
  const late = startVisitors(rendezvous, 1);
  await reaches(3);
  await expectOneWorld([second], [kept, late]);
});

test('impatient visitors cannot have a slow process left out', async () => {
  const rendezvous = await newRendezvous();
  const members = startMembers(rendezvous, 3, ['steps'], OVER_TCP);
  const visitors = startVisitors(rendezvous, 4, { timeoutMs: 3000 });
  const reaches = sizesOf(members[0]);
  await reaches(7);
  members[2].child.kill('SIGSTOP');
  // A visitor has given up on the world, and connected again.
  await visitors.printed(visitors.output.stdout.split('\n').length);
  members[2].child.kill('SIGCONT');
  await reaches(7);
  await expectOneWorld(members, [visitors]);
});

test('visitors whose processes have all died give up at `joinTimeoutMs`', async () => {
  const rendezvous = await newRendezvous();
  const [member] = startMembers(rendezvous, 1, ['steps'], OVER_TCP);
  const reaches = sizesOf(member);
  await reaches(1);
  const visitors = startVisitors(rendezvous, 2, { joinTimeoutMs: 8000 });
  await reaches(3);
  member.child.kill('SIGKILL');
  const error = {
    code: 'ERR_NO_QUORUM',
    message: expect.stringMatching(/do not go on by themselves.*has found no job/),
  };
  expect((await visitors.done).records.at(-1)).toEqual({ states: [error, error] });
});

test('a job past 16 ranks, which connects on first use, has visitors too', async () => {
  const rendezvous = await newRendezvous();
  const members = startMembers(rendezvous, 1, ['steps'], OVER_TCP);
  const reaches = sizesOf(members[0]);
  const [many, one] = [startVisitors(rendezvous, 17, { heapBytes: '64M' }), startVisitors(rendezvous, 1)];
  await reaches(19);
  one.child.kill('SIGKILL');
  await reaches(18);
  await expectOneWorld(members, [many]);
});

test("gateways work on the job's host and on another, under TLS", async () => {
  const [near, far] = await hosts(2);
  const rendezvous = `${near.address}:29500`;
  const members = startMembers(rendezvous, 2, ['steps'], OVER_TCP, near.enter);
  const reaches = sizesOf(members[0]);
  const gateways = [startVisitors(rendezvous, 2, {}, far.enter)];
  await reaches(4);
  gateways.push(startVisitors(rendezvous, 1, {}, near.enter));
  await reaches(5);
  await expectOneWorld(members, gateways);
});
