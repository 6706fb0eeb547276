import { fileURLToPath } from 'node:url';
import { hash } from '@tutti/conformance/internal';
import { expect, test } from 'vitest';
import { testWith } from '../../../tools/conformance/harness/needs.js';
import { scratchFolder, start, TUTTI, tutti } from '../../../tools/conformance/harness/processes.js';
import { MIB } from './world.js';

const jobPath = (name) => fileURLToPath(new URL(`jobs/${name}.js`, import.meta.url));
const ENV = { TUTTI_BACKEND: 'wasm-cpu' };

/** Each run checks what the kill before has left, on another number of ranks. Every other kill is by time, and the rest by request. */
export function testKills(kills) {
  test(
    `the newest whole checkpoint loads after each of ${kills} kills of the whole job`,
    { timeout: 120_000 + 20_000 * kills },
    async () => {
      const folder = scratchFolder();
      let [promised, drafts] = [0, 0];
      for (let run = 0; run <= kills; run++) {
        const size = 1 + (hash(run, 1, 0) % 3);
        const victim = hash(run, 2, 0) % 3 === 0 ? size - 1 : 0;
        const moment = run % 2 === 0 ? { request: run === 0 ? 3 : hash(run, 3, 0) % 64 } : { ms: hash(run, 3, 0) % 40 };
        const mode = hash(run, 4, 0) % 3 === 0 ? 'processes' : 'threads';
        const args = JSON.stringify({ folder, victim, ...(run < kills && moment) });
        const { status, signal, stderr, records } = await tutti(
          ['run', '-n', size, '--mode', mode, jobPath('killed'), args],
          ENV,
        ).done;
        const where = `run ${run}, ${size} ${mode}, ${args}\n${stderr}`;
        if (run === kills) expect(status, where).toBe(0);
        else expect(signal ?? stderr, where).toContain('SIGKILL');
        // In a process, the launcher passes the lines on, and has read them all by the time that it ends.
        const [{ loaded, names }, ...saves] = records;
        // The kill may have come after a checkpoint was renamed, and before its save had resolved.
        expect([promised, promised + 1], where).toContain(loaded);
        expect(names.length, where).toBeLessThanOrEqual(4);
        drafts += Number(names.some((name) => name.startsWith('.')));
        promised = saves.at(-1)?.saved ?? loaded;
      }
      expect([drafts > 0, promised > 0]).toEqual([true, true]);
      console.log(
        `${drafts} of ${kills} kills left a draft or a half-deleted checkpoint, and ${promised} saves finished.`,
      );
    },
  );
}

export function testFullDisk(count) {
  testWith('namespaces')(
    `a disk that fills at ${count} seeded bytes leaves the checkpoint before whole`,
    { timeout: 120_000 + 5000 * count },
    async () => {
      const disk = scratchFolder();
      const seeded = Array.from({ length: count - 4 }, (_, i) => 4096 * (hash(i, 5, 0) % 1700));
      const rooms = JSON.stringify([0, -4096, -8192, ...seeded, 7 * MIB]);
      const own = ['unshare', ...(process.getuid() === 0 ? [] : ['--map-root-user']), '--mount'];
      const mount = ['sh', '-c', 'mount -t tmpfs -o size=24m disk "$0" && exec "$@"', disk];
      const job = [process.execPath, TUTTI, 'run', '-n', 3, jobPath('full-disk'), disk, rooms];
      const { status, stderr, records } = await start([...own, ...mount, ...job], ENV).done;
      expect([status, records.length], stderr).toEqual([0, count]);
      let whole = 1;
      for (const { fits, step, errors, loaded, names } of records) {
        if (fits) whole = step;
        expect(errors).toEqual(
          Array(3).fill(fits ? null : expect.stringMatching(/^ERR_CHECKPOINT: .* cannot use .*ENOSPC/)),
        );
        expect([loaded, names.filter((name) => name.startsWith('.'))]).toEqual([whole, []]);
      }
      expect(records.at(-1).fits).toBe(true);
    },
  );
}
