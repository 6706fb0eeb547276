// The suite finds what is wrong with a backend, says so, and ends.
import { readdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { checkBackend, SCENARIO_NAMES } from '@tutti/conformance';
import { runSuite } from '@tutti/conformance/suite';
import { initAll } from '@tutti/core';
import { describe, expect, test } from 'vitest';
import { node, scratchFolder } from '../../../tools/conformance/harness/processes.js';
import * as backends from './backends.js';

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const MODULE = pathOf('backends.ts');
const [EXCHANGE, SCAN] = ['an exchange round a ring, at every length', 'a min scan'];
const command = (...args) => node([pathOf('../bin/tutti-conformance.js'), ...args]).done;

describe('a Backend value', () => {
  test('passes if it is right', async () => {
    const report = await checkBackend(backends.right, { only: 'A MIN SCAN|exchange round', skip: /exchange/ });
    expect(report).toEqual({
      ok: true,
      text: '1 rank in one thread: 1 of 1 passed\n3 ranks in one thread: 1 of 1 passed\nPassed in 2 worlds.\n',
      worlds: [1, 3].map((size) => ({ mode: 'thread', size, passed: [SCAN], failures: [] })),
    });
  });

  test('fails with the wrong order of a fold, and the check stops at its limit', async () => {
    const { ok, text, worlds } = await checkBackend(backends.reversedFold, { sizes: [3, 4], maxFailures: 2 });
    expect([ok, worlds.length]).toEqual([false, 1]);
    expect(worlds[0].failures.map(({ scenario }) => scenario)).toEqual(SCENARIO_NAMES.slice(0, 2));
    expect(text).toMatch(/the result\[0\] is \S+, where a plain loop gives \S+, on rank \d of 3 in .*"allReduce"/);
    expect(text).toMatch(/Stopped after 2 failures.\n$/);
  });

  test.each([
    ['swappedBlocks', /not true: a message of 8193/],
    // The receive that lacks its data and the sender's next send start together, and either may time out first.
    ['droppedTransfer', /ERR_TIMEOUT: .* (recv\(i32 x 8194, from 1, tag 7\)|send\(i32 x 16385, to 2, tag 7\))/],
    ['throwingLater', /RangeError: no route for rings\n.*backends\.ts/],
  ])('fails with %s, and the later scenarios still run', async (name, message) => {
    const options = { sizes: [3], only: 'exchange round|any source and any', timeoutMs: 3000 };
    const listeners = process.listenerCount('uncaughtException');
    expect(await checkBackend(backends[name], options)).toMatchObject({
      ok: false,
      worlds: [
        {
          passed: ['any source and any tag'],
          failures: [{ scenario: EXCHANGE, message: expect.stringMatching(message) }],
        },
      ],
    });
    expect(process.listenerCount('uncaughtException')).toBe(listeners);
  });

  test('fails if it cannot open, or refuses every world', async () => {
    expect((await checkBackend(backends.notOpening, { sizes: [2] })).text).toMatch(
      /^FAIL .*: opening\n.*port is taken/,
    );
    expect(await checkBackend(backends.onlyThreads)).toMatchObject({
      ok: false,
      text: expect.stringMatching(/Nothing ran/),
    });
  });
});

describe.concurrent('a module', () => {
  test('may refuse a lone process, which has no network, though processes were asked for', async () => {
    const { ok, worlds } = await checkBackend(MODULE, {
      exportName: 'onlyProcesses',
      modes: ['processes'],
      only: SCAN,
    });
    expect([ok, worlds]).toMatchObject([true, [{ mode: 'thread', refused: 'it needs processes' }, { passed: [SCAN] }]]);
  });

  test.each([
    ['swappedBlocks', 'processes', EXCHANGE, /not true: a message of 8193/],
    ['spinning', 'thread', EXCHANGE, /^ranks 0, 1 did not finish within 3 s/],
    ['spinning', 'threads', EXCHANGE, /^rank 0: ERR_TIMEOUT: .* to 1/],
    ['exiting', 'processes', EXCHANGE, /rank 1(: ended with code 7| has gone)/],
    ['neverClosing', 'threads', 'closing', /did not finish/],
    ['onlyThreads', 'processes', 'opening', /probe refused: it needs threads/],
  ] as const)('fails with %s on %s', async (exportName, mode, scenario, message) => {
    // A third of the limit goes to each call. Where a call's own timeout is expected, no earlier call may meet it.
    const timeoutMs = /ERR_TIMEOUT/.test(message.source)
      ? 9000
      : /spinning|Closing/.test(exportName)
        ? 3000
        : undefined;
    const report = await checkBackend(MODULE, { exportName, modes: [mode], sizes: [2], only: EXCHANGE, timeoutMs });
    expect(report).toMatchObject({
      ok: false,
      worlds: [{ failures: [{ scenario, message: expect.stringMatching(message) }] }],
    });
  });
});

test.each([
  [{}, undefined, '`backend`'],
  ['absent.ts', undefined, 'there is no file'],
  [new URL('data:text/javascript,'), undefined, 'must be a file'],
  [backends.right, { modes: ['threads'] }, 'Pass its module'],
  [backends.right, { exportName: 'right' }, '`exportName`'],
  [MODULE, null, '`options`'],
  [MODULE, { ranks: 2 }, 'no option `ranks`'],
  [MODULE, { sizes: 2 }, '`sizes`'],
  [MODULE, { sizes: [0] }, '`sizes`'],
  [MODULE, { modes: [] }, '`modes`'],
  [MODULE, { only: 'no such thing' }, 'matches no scenario'],
  [MODULE, { only: '(' }, 'regular expression'],
  [MODULE, { skip: '.' }, 'leaves no scenario'],
  [MODULE, { timeoutMs: NaN }, '`timeoutMs`'],
  [MODULE, { maxFailures: 0 }, '`maxFailures`'],
  [MODULE, undefined, 'several backends. Choose from droppedTransfer'],
  [pathOf('../dist/suite/timing.js'), undefined, 'exports no Backend'],
  [pathOf('../README.md'), undefined, 'cannot be loaded'],
])('bad arguments %# are refused', async (backend, options, words) => {
  await expect(checkBackend(backend, options)).rejects.toMatchObject({
    code: 'ERR_INVALID_ARGUMENT',
    message: expect.stringContaining(words),
  });
});

describe('the command', () => {
  test('passes over the modes that a backend refuses, and leaves no file behind', async () => {
    const TMPDIR = scratchFolder();
    const args = [MODULE, '--export', 'onlyThreads', '-n', ' 2 ', '-t', SCAN, '--timeout', 'Infinity'];
    expect(await node([pathOf('../bin/tutti-conformance.js'), ...args], { TMPDIR }).done).toMatchObject({
      status: 0,
      stderr: '',
      stdout: expect.stringMatching(/refused.*\n2 ranks as threads: 1 of 1 passed\n.*refused.*\nPassed in 1 world.\n$/),
    });
    expect(readdirSync(TMPDIR).filter((name) => name.startsWith('tutti'))).toEqual([]);
  });

  test('exits with 1 for a wrong backend, and with 2 for a wrong command', async () => {
    const args = [MODULE, '--export', 'reversedFold', '--mode', 'Thread, threads', '-n', '3', '--max-failures', '1'];
    expect(await command(...args)).toMatchObject({ status: 1, stdout: expect.stringMatching(/^FAIL 3 ranks in one/) });
    for (const wrong of [[], [MODULE, '-n', 'two'], [MODULE, '--mode', 'fibres']])
      expect(await command(...wrong)).toMatchObject({ status: 2, stdout: '' });
  });

  test('lists the scenarios', async () => {
    expect((await command('--list')).stdout).toBe(`${SCENARIO_NAMES.join('\n')}\n`);
  });
});

test('runSuite goes on after a failure that leaves handles pending, and refuses an unknown name', async () => {
  const names = ['many pending collectives run in call order, and can be awaited in any', 'any source and any tag'];
  const comms = await initAll(3, { backend: backends.reversedFold });
  await expect(runSuite(comms[0], ['toString'])).rejects.toThrow('not in SCENARIO_NAMES');
  const complaints = await Promise.all(comms.map((comm) => runSuite(comm, names).finally(() => comm.close())));
  expect(complaints.map(Object.keys)).toEqual(Array(3).fill([names[0]]));
});

test('the reference imports no code but its own', () => {
  const folder = pathOf('../dist/reference/');
  const sources = readdirSync(folder).filter((file) => file.endsWith('.js'));
  const imported = sources.flatMap(
    (file) => readFileSync(folder + file, 'utf8').match(/(?<=(from|import) ?\(?')[^']+/g) ?? [],
  );
  expect([...new Set(imported)]).toEqual(['./arithmetic.js', './data.js']);
});
