/** The arguments of a pool's calls: packed at the call, sent to the ranks that take it, and dropped once none can need them. */
import { invalid, type TuttiError } from '../../../errors.js';
import { ALL } from '../../rpc/answers.js';
import { Kind } from '../../rpc/records.js';
import type { Outgoing, RankPorts } from '../protocol.js';
import { isDetached, packRecord, postMoving, release, reserve } from '../transfer.js';
import type { CallRequest, PoolCall } from './call.js';
import { LONG_BYTES, Staging } from './staging.js';

export class CallArguments {
  private readonly staging: Staging | undefined;

  constructor(private readonly ports: RankPorts) {
    this.staging = ports.memory === 'shared' ? new Staging() : undefined;
  }

  /** Throws if they cannot be cloned or moved. */
  pack(id: number, { target, method, name, args }: CallRequest): Outgoing {
    const to = { memory: this.ports.memory, isEveryRank: target === ALL, allocate: this.staging?.allocate };
    const record = packRecord(`${name}: the arguments`, { kind: Kind.Call, id, method, values: args }, to);
    if (record.moved !== undefined) reserve(name, record.moved);
    return record;
  }

  /** Sends a rank exactly one `call` message. If that has to go without the arguments, it returns the error to end the call with. */
  send(call: PoolCall, epoch: number, rank: number): TuttiError | undefined {
    const { ports } = this;
    const { id, name } = call;
    const { bytes, attached, moved } = call.record!;
    if (moved?.some(isDetached)) {
      ports.send(rank, { type: 'call', id, epoch }, []);
      return invalid(`${name}: one of its buffers was transferred elsewhere while the call was waiting.`);
    }
    if (call.target === ALL) {
      const relayed = ports.memory === 'processes' && bytes.length >= LONG_BYTES ? bytes.length : undefined;
      const record = relayed !== undefined && rank > 0 ? undefined : { bytes, attached };
      ports.send(rank, { type: 'call', id, epoch, relayed, record }, []);
      return undefined;
    }
    postMoving(call.record!, (own, transfer) =>
      ports.send(rank, { type: 'call', id, epoch, record: { bytes, attached: own } }, transfer),
    );
    this.drop(call);
    return undefined;
  }

  /** No rank will be sent them any more. Staged bytes are used again, but only once the ranks that have them are done. */
  drop(call: PoolCall): void {
    if (call.record === undefined) return;
    const { bytes, moved } = call.record;
    if (moved !== undefined) release(moved);
    const isStaged = this.staging !== undefined && call.bytes >= LONG_BYTES;
    call.record = isStaged && call.holders > 0 ? { bytes } : undefined;
    if (isStaged && call.holders === 0) this.staging.giveBack(bytes);
  }
}
