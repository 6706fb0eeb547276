// A process of a job that visitors join. Its first argument names what it does.
import { setTimeout as sleep } from 'node:timers/promises';
import { checkpointAt } from '@tutti/checkpoint';
import { runSuite } from '@tutti/conformance/suite';
import { init } from '@tutti/core';
import { describeError, takeSteps } from './steps.js';

const [job, argument] = process.argv.slice(2);
const print = (record) => console.log(JSON.stringify(record));
process.stdin.resume().unref();

const JOBS = {
  async suite() {
    const alone = await init({ elastic: true });
    const comm = await alone.grow({ ranks: 2, timeoutMs: 100_000 });
    await alone.close();
    const { transport } = comm.selection.details;
    print({ size: comm.size, transport, complaints: await runSuite(comm, JSON.parse(argument)) });
    await comm.close();
  },

  /** Reports each world that has taken two steps, and stops once its input has ended. It may get a folder for checkpoints. */
  async steps() {
    const checkpoint = argument && checkpointAt(argument, { everyMs: 0 });
    const afterCommit = async ({ size }, steps) => {
      if (steps === 2) print({ size });
      await sleep(20);
      return process.stdin.readableEnded;
    };
    print(await takeSteps({ checkpoint }, afterCommit).catch(describeError));
  },
};
await JOBS[job]();
