/** A rank under `launch`: it joins, calls the job's function, closes and reports. */
import { platform } from '#platform';
import type { Communicator } from '../communicator/types.js';
import { toRecord, TuttiError } from '../../errors.js';
import { unpack } from '../../data/objects/deserialize.js';
import { checked, pack } from '../../data/objects/serialize.js';
import { packThrown } from '../../data/objects/thrown.js';
import { init, type InitOptions } from '../init/init.js';
import { errorFrom, type LauncherPort, type RankData, type RankFunction, type Report } from './reports.js';

function reportOf(error: TuttiError): Report {
  return { error: toRecord(error), stack: error.stack, cause: packThrown(error.cause) };
}

/** A later `init()` in this thread must not wait for ranks that never come, or quietly give a world of one. */
export function refuseInit(of: 'launch' | 'pool'): void {
  platform.launcherTicket = (): never => {
    const advice = 'Use the communicator that its function is given, or a dup() of it.';
    throw new TuttiError('ERR_UNSUPPORTED', `init: this worker is already a rank of a ${of}. ${advice}`);
  };
}

export class LaunchedRank {
  private comm: Communicator | undefined;
  private failed = false;

  constructor(
    private readonly rank: number,
    private readonly send: (report: Report) => unknown,
  ) {}

  async run(load: () => Promise<RankFunction>, data: RankData, options?: InitOptions): Promise<void> {
    try {
      const main = await load();
      this.comm = await init(options);
      const result = await main(this.comm, unpack(data));
      // Closing waits for operations that the job did not await, which may still be writing to its result.
      await this.comm.close();
      const attaching = data.amongThreads ? 'shared memory' : 'nothing';
      await this.send({
        value: checked(`launch: the result of rank ${this.rank}`, result, () => pack(result, attaching)),
      });
    } catch (thrown) {
      await this.fail(thrown);
    }
  }

  /** Runs as a rank of a pool. */
  async serve(load: () => Promise<unknown>, data: RankData, port: LauncherPort): Promise<void> {
    refuseInit('pool');
    try {
      await platform.servePool(port, await load(), unpack(data));
    } catch (thrown) {
      await this.fail(thrown);
    }
  }

  async fail(thrown: unknown): Promise<void> {
    if (this.failed) return;
    this.failed = true;
    const sent = this.send(reportOf(errorFrom(this.rank, thrown)));
    this.comm?.abort(thrown);
    await Promise.all([sent, this.comm?.close()]);
  }
}
