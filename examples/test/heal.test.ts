import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { loadCheckpoint } from '@tutti/checkpoint';
import { init } from '@tutti/core';
import { expect, test, vi } from 'vitest';
import { scratchFolder, tutti } from '../../tools/conformance/harness/processes.js';

const EXAMPLE = fileURLToPath(new URL('../dist/heal.js', import.meta.url));

test(
  'the healing example survives the death of every rank: run again, it resumes and ends with the same bits',
  { timeout: 400_000 },
  async () => {
    const folder = scratchFolder();
    // The ranks are threads, so one signal kills all of them at once.
    const run = () => tutti(['run', '-n', 3, EXAMPLE, '--no-kills', '--checkpoint', folder]);
    const first = run();
    await vi.waitUntil(() => existsSync(join(folder, 'checkpoint-000001')), { timeout: 180_000, interval: 10 });
    first.child.kill('SIGKILL');
    await first.done;

    const comm = await init({ backend: 'wasm-cpu' });
    const { epoch } = await loadCheckpoint(comm, folder).finally(() => comm.close());
    const { status, stdout, stderr } = await run().done;
    expect([status, epoch > 0], stderr).toEqual([0, true]);
    expect(stdout.trim().split('\n')).toEqual([
      `Training from epoch ${epoch}, after 0 restarts`,
      expect.stringMatching(/accuracy: 9\d\.\d%/),
      expect.stringContaining("the same bits as an undisturbed run's"),
    ]);
  },
);
