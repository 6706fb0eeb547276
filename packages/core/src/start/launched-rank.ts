/** A rank under `launch`: it joins, calls the job's function, closes and reports. */
import { serialize as serializeResult } from '../api/objects.js';
import type { Communicator } from '../api/types.js';
import { toRecord, type TuttiError } from '../errors.js';
import { serialize } from '../objects/serialize.js';
import { messageOf } from '../wording.js';
import { init, type InitOptions } from './init.js';
import { errorFrom, type RankFunction, type Report } from './reports.js';

/** A clone of an error keeps its message and stack, but not fields such as `code`. */
function packCause(cause: unknown): Uint8Array {
  for (const fields of [cause instanceof Error ? { ...cause, name: cause.name } : undefined, undefined]) {
    try {
      return serialize({ cause, fields });
    } catch {
      continue;
    }
  }
  return serialize({ cause: messageOf(cause) });
}

function reportOf(error: TuttiError): Report {
  return { error: toRecord(error), stack: error.stack, cause: packCause(error.cause) };
}

export class LaunchedRank {
  private comm: Communicator | undefined;
  private failed = false;

  constructor(
    private readonly rank: number,
    private readonly send: (report: Report) => unknown,
  ) {}

  async run(load: () => Promise<RankFunction>, data: unknown, options?: InitOptions): Promise<void> {
    try {
      const main = await load();
      this.comm = await init(options);
      const result = await main(this.comm, data);
      // A buffer that an ignored operation still writes is copied only once that has ended.
      await this.comm.close();
      await this.send({ value: serializeResult(`launch: the result of rank ${this.rank}`, result) });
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
