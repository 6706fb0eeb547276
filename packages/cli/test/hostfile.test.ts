// Lists of hosts and hostfiles, as people write them. The tests that use ssh are in tools/conformance.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { launch } from '@tutti/core';
import { parseHostList, placeRanks } from '@tutti/core/launcher';
import { expect, test } from 'vitest';
import { jobPath, scratchFolder, script, tutti } from '../../../tools/conformance/harness/processes.js';
import { parseHostfile } from '../dist/run/hostfile.js';

const describeHosts = (hosts) =>
  hosts.map(({ user, name, port, ranks }) => [user, name, port, ranks].filter(Boolean).join(' ')).join(', ');
const fromList = (text, ranks) => describeHosts(placeRanks('--hosts', parseHostList('--hosts', text), ranks));
const fromFile = (text) => describeHosts(placeRanks('hosts', parseHostfile('hosts', text), undefined));

test.each([
  ['a:4,b:2', undefined, 'a 4, b 2'],
  [' a : 4 , b:2,\r\n', undefined, 'a 4, b 2'],
  [['a:4', 'b c'], undefined, 'a 4, b 1, c 1'],
  ['a,b,A,a:2', undefined, 'a 4, b 1'],
  ['me@a:2,me@corp.example@b', undefined, 'me a 2, me@corp.example b 1'],
  [
    '[2001:db8::1]:2,2001:db8::2 ::1,me@[fe80::1%eth0]:3',
    undefined,
    '2001:db8::1 2, 2001:db8::2 1, ::1 1, me fe80::1%eth0 3',
  ],
  ['a:4,b:4,c:4', 6, 'a 4, b 2'],
  ['a:0,b:1', undefined, 'b 1'],
  ['a,b,c', 8, 'a 3, b 3, c 2'],
  ['a,b,c', 2, 'a 1, b 1'],
])('the list %j, with -n %j, gives %s', (text, ranks, expected) => expect(fromList(text, ranks)).toBe(expected));

test.each([
  ['-oProxyCommand=id', /is not a host/],
  ['me@-oProxyCommand=id', /is not a host/],
  ['-l@a', /no valid user/],
  ['a;id', /is not a host/],
  ['node[01-04]', /is not a host/],
  ['a:four', /number of ranks after the colon/],
  ['a:', /number of ranks after the colon/],
  ['a:22:4', /A port goes in ssh's own settings/],
  [' , ', /names no host\./],
  ['a:0', /no host that has a slot/],
  ['a:1024,a', /at most 1024/],
  ['a:1024,b:1024,c:1024,d:1024,e', /at most 4096/],
])('the list %j is refused', (text, message) => expect(() => fromList(text)).toThrow(message));

test.each([
  ['# Open MPI\na slots=4 max_slots=8\nb slots = 2  # spare\n\nc max-slots=3 // too\n', 'a 4, b 2, c 3'],
  ['me@a cpu=2 port=2222\nb count=3 username=you', 'me a 2222 2, you b 3'],
  ['a:4 binding=user:0,1 user=me\nb:2 ifhn=b-fast\nc', 'me a 4, b 2, c 1'],
  ['/* c slots=1\n d */ a slots=2 # /*\nb slots=1', 'a 2, b 1'],
  ['a\nb\na\nb\na\n', 'a 3, b 2'],
  ['\uFEFFa\tSLOTS=4\r\n  b slots=2 \r\n', 'a 4, b 2'],
  ['a: 4\rb :2\r2001:db8::1\r[2001:db8::2]:2', 'a 4, b 2, 2001:db8::1 1, 2001:db8::2 2'],
])('the hostfile %j gives %s', (text, expected) => expect(fromFile(text)).toBe(expected));

test.each([
  ['a\nb 4', /line 2: "4" is no setting/],
  ['a slot=4', /line 1: "slot=4" is no setting/],
  ['a slots=many', /slots must be an integer/],
  ['a:2 slots=2', /slots twice/],
  ['a slots=2 slots=3', /slots twice/],
  ['a slots=4 max_slots=2', /more than its max_slots/],
  ['me@a user=you', /user twice/],
  ['a slots=4\nb', /line 2: b has no slots=N/],
  ['a,b', /is not a host/],
  ['# none\n', /names no host/],
])('the hostfile %j is refused', (text, message) => expect(() => fromFile(text)).toThrow(message));

test('a command other than ssh gets the port, the host and a shell, and -machinefile is --hostfile', async () => {
  const [hostfile, standIn] = ['hosts', 'stand in'].map((name) => join(scratchFolder(), name));
  writeFileSync(hostfile, 'a slots=2\nme@b slots=1 port=99\n');
  writeFileSync(standIn, '#!/bin/sh\nGIVEN="$*" exec /bin/sh\n', { mode: 0o755 });
  const job = script(`
    const comm = await tutti.init();
    const given = await comm.allGatherObject(process.env.GIVEN);
    if (comm.rank === 0) console.log(JSON.stringify({ given }));
    await comm.close();`);
  expect(await tutti(['run', '-machinefile', hostfile, '--ssh', `'${standIn}' -q`, job]).done).toMatchObject({
    status: 0,
    records: [{ given: ['-q a /bin/sh', '-q a /bin/sh', '-q -p 99 me@b /bin/sh'] }],
  });
});

test.each([
  [['--hosts', 'localhost:2', '-n', 3], /room for 2 of the 3 ranks/],
  [['-H', 'localhost', '--hostfile', 'x'], /not both/],
  [['--hosts', 'localhost', '--nnodes', 2], /leave out --nnodes/],
  [['--hosts', 'localhost', '--join'], /leave out --hosts/],
  [['--hosts', 'localhost', '--mode', 'threads'], /needs --mode processes/],
  [['--hosts', 'localhost', '--ssh', ' '], /is empty/],
  [['--hostfile', 'missing'], /hostfile cannot be read.*missing/],
  [['-n', 1, '--ssh', 'ssh'], /--ssh needs --hosts/],
  [['-n', 1, '-x', 'TUTTI_TEST_UNSET'], /is not set here/],
  [['-n', 1025], /from 1 to 1024/],
])('tutti run %j exits 2 and says why', async (flags, message) => {
  const { status, stderr } = await tutti(['run', ...flags, jobPath('hello')]).done;
  expect([status, stderr]).toEqual([2, expect.stringMatching(message)]);
});

test.each([
  [{ hosts: 4 }, /`hosts` must be a string/],
  [{ hosts: [] }, /`hosts` names no host/],
  [{ hosts: 'localhost', mode: 'threads' }, /are processes/],
  [{ ranks: 1, ssh: 'ssh' }, /`ssh` needs `hosts`/],
  [{}, /`ranks` must be/],
])('launch refuses %j', (options, message) => expect(launch(jobPath('hello'), options)).rejects.toThrow(message));
