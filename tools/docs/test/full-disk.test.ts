// What writes files, on a disk that fills: the manual's recipe, and traces.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { isolatedHost } from '../../conformance/harness/namespaces.js';
import { scratchFolder, script, start, TUTTI } from '../../conformance/harness/processes.js';
import { samplesOf } from '../pages.js';

const DISK_BYTES = 64 * 1024;

/** Runs `tutti run` with a small file system at $DISK, and resolves to its outcome and a reader of the files left there. */
async function onSmallDisk(mode, body, envOf = () => ({})) {
  const [host, disk, kept] = [await isolatedHost(), scratchFolder(), scratchFolder()];
  const steps = `mount -t tmpfs -o size=${DISK_BYTES} disk "$DISK" || exit 99; "$@"; s=$?; cp -r "$DISK"/. "$KEPT"; exit $s`;
  const command = [process.execPath, TUTTI, 'run', '-n', 2, '--mode', mode, script(body)];
  const env = { DISK: disk, KEPT: kept, TUTTI_BACKEND: 'wasm-cpu', ...envOf(disk) };
  const outcome = await start([...host.enter, 'unshare', '--mount', 'sh', '-c', steps, 'sh', ...command], env).done;
  return { ...outcome, read: (name) => readFileSync(join(kept, name), 'utf8') };
}

describe.each(['threads', 'processes'])('%s', (mode) => {
  const { code } = samplesOf('docs/migrating.md').find((sample) => sample.code.includes('parts.txt'));
  /** The recipe, with the disk's path, and with rank 1's part as long as given. */
  const recipe = (length) => `const comm = await tutti.init();
    ${code.replace(/new URL\(.*\)/, 'process.env.DISK + "/parts.txt"').replace(/`the part.*`/, `String(comm.rank).repeat(comm.rank ? ${length} : 10)`)}
    console.log('written');
    await comm.close();`;

  test('the Files recipe writes parts that just fit', async () => {
    const { status, read } = await onSmallDisk(mode, recipe(DISK_BYTES - 10));
    expect([status, read('parts.txt')]).toEqual([0, '0'.repeat(10) + '1'.repeat(DISK_BYTES - 10)]);
  });

  test('the Files recipe fails if the last byte does not fit, and no rank takes the file for whole', async () => {
    const { status, stdout, stderr } = await onSmallDisk(mode, recipe(DISK_BYTES - 9));
    expect([status, stdout, stderr]).toEqual([1, '', expect.stringContaining('ENOSPC')]);
  });

  test('a trace that fills the disk can still be read, and the job goes on', async () => {
    const body =
      'const comm = await tutti.init(); for (let i = 0; i < 5000; i++) await comm.barrier(); await comm.close();';
    const { status, stderr, read } = await onSmallDisk(mode, body, (disk) => ({ TUTTI_TRACE_DIR: disk }));
    expect([status, stderr]).toEqual([0, expect.stringMatching(/stops tracing.*ENOSPC/)]);
    for (const rank of [0, 1]) expect(JSON.parse(read(`rank-${rank}.json`)).otherData.rank).toBe(rank);
  });
});
