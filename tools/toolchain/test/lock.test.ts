import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { node, scratchFolder } from '../../conformance/harness/processes.js';

const WAITERS = 5;

test('when the holder of a lock dies, its waiters get it one at a time', async () => {
  const folder = scratchFolder();
  const [lock, log] = ['lock', 'log'].map((name) => join(folder, name));
  const holding = (name, ms) =>
    node([
      '--input-type=module',
      '--eval',
      `import { appendFileSync, writeSync } from 'node:fs';
      import { withLock } from '${new URL('../dist/lock.js', import.meta.url)}';
      writeSync(1, '{}\\n');
      withLock(${JSON.stringify(lock)}, () => {
        appendFileSync(${JSON.stringify(log)}, '${name} in\\n');
        writeSync(1, '{}\\n');
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ${ms});
        appendFileSync(${JSON.stringify(log)}, '${name} out\\n');
      });`,
    ]);
  const holder = holding('holder', Infinity);
  await holder.printed(2);
  const waiters = Array.from({ length: WAITERS }, (_, i) => holding(i, 30));
  await Promise.all(waiters.map(({ printed }) => printed(1)));
  expect(readFileSync(log, 'utf8')).toBe('holder in\n');

  holder.child.kill('SIGKILL');
  for (const { done } of waiters) expect(await done).toMatchObject({ status: 0, stderr: '' });
  expect(readFileSync(log, 'utf8')).toMatch(new RegExp(`^holder in\n((\\d) in\n\\2 out\n){${WAITERS}}$`));
});
