/**
 * Long transfers with one peer, as UCX's tagged messages, straight from and to the users' arrays.
 *
 * UCX cannot cancel a send, nor a receive that has begun, while core gives buffers back as soon as a communicator fails.
 * So a receive counts only once the sender commits it on the wire, which a sender that has failed never does. And where
 * a receive needs the sender's help to finish, as over TCP, it lands in a buffer of this class first.
 */
import { copyBytes } from '@tutti/core/backend';
import { lengthOf } from '@tutti/core/internal';
import { checkIntact, Queues, type Transfer, type Wire } from '@tutti/wasm-cpu/host';
import { canShrink } from '../generated/runtime/buffers.js';
import * as C from '../generated/ucp/index.js';
import type { Pump } from '../ucp/pump.js';
import { Kind, type Peer } from './peer.js';

const PART_BYTES = 1024 * 1024;
const PARTS_IN_FLIGHT = 4;
/** A commit is an empty transfer on the wire, whose keys from here up are otherwise unused. */
const COMMIT_KEYS = 2 ** 30;
const NOTHING = new Uint8Array(0);

/** A tag is the receiver's number for the communicator in 22 bits, the sender's rank in 12, and the key in 30. */
const tagOf = (context: number, sender: number, key: number): bigint =>
  (BigInt(context % 2 ** 22) << 42n) | BigInt(sender * 2 ** 30 + key);
const WHOLE_TAG = 2n ** 64n - 1n;
const WITHOUT_KEY = WHOLE_TAG ^ (2n ** 30n - 1n);

const spareParts: Uint8Array[] = [];

interface Flow {
  readonly transfer: Transfer;
  readonly sending: boolean;
  readonly staged: boolean;
  readonly requests: Set<C.ucp_request>;
  parts: number;
  cancelled: boolean;
}

export class Transfers {
  /** The pending sends. Those of one key share a tag, so only the first of them is under way. */
  private readonly sends = new Queues<Flow>();
  private readonly recvs = new Queues<Flow>();

  constructor(
    private readonly pump: Pump,
    private readonly ownRank: number,
    private readonly peerRank: number,
    private readonly peer: Peer,
    private readonly wire: Wire,
  ) {}

  add(transfer: Transfer, sending: boolean): void {
    const staged = canShrink(transfer.bytes) || (!sending && !this.peer.readsAlone);
    const flow = { transfer, sending, staged, requests: new Set<C.ucp_request>(), parts: 0, cancelled: false };
    const queues = sending ? this.sends : this.recvs;
    queues.push(transfer.local, transfer.key, flow);
    if (queues.peek(transfer.local, transfer.key) === flow) this.advance(flow);
  }

  private advance(flow: Flow): void {
    const { transfer, sending } = flow;
    const { local, key, length, done } = transfer;
    const error = checkIntact(transfer, this.ownRank);
    if (error !== undefined) return done(error);
    while (transfer.offset < length && flow.parts < PARTS_IN_FLIGHT) this.startPart(flow);
    if (flow.parts > 0) return;
    const commit = { ...transfer, key: COMMIT_KEYS + key, bytes: NOTHING, length: 0, offset: 0 };
    const queues = sending ? this.sends : this.recvs;
    queues.shift(local, key);
    const next = queues.peek(local, key);
    if (sending) this.wire.send(commit, true);
    else this.wire.recv(commit, true);
    if (next !== undefined && !next.cancelled) this.advance(next);
  }

  private startPart(flow: Flow): void {
    const { pump, peer } = this;
    const { ucp, handle } = pump.worker;
    const { transfer, sending, staged, requests } = flow;
    const { local, remote, key, bytes, length } = transfer;
    const part = bytes.subarray(transfer.offset, (transfer.offset = Math.min(length, transfer.offset + PART_BYTES)));
    const count = part.length;
    const stage = staged ? (spareParts.pop() ?? new Uint8Array(PART_BYTES)) : undefined;
    if (stage !== undefined && sending) copyBytes(stage.subarray(0, count), part);
    let memh: C.ucp_mem_h | undefined;
    const finished = (status: number): void => {
      pump.worker.unregister(memh);
      const wanted = status === C.UCS_OK && !flow.cancelled;
      if (wanted && stage !== undefined && !sending && lengthOf(part) === count)
        copyBytes(part, stage.subarray(0, count));
      if (stage !== undefined && spareParts.length < 2 * PARTS_IN_FLIGHT) spareParts.push(stage);
      if (typeof outcome !== 'number') requests.delete(outcome);
      flow.parts--;
      if (wanted) this.advance(flow);
      else if (!flow.cancelled) peer.failed(status);
    };
    flow.parts++;
    const outcome = pump.start((callback) => {
      if (!sending)
        return ucp.ucp_tag_recv_nbx(handle, stage ?? part, count, tagOf(local, this.peerRank, key), WHOLE_TAG, {
          cb: { recv: callback },
        });
      if (peer.ep === undefined) throw ucp.errorOf('send', C.UCS_ERR_NOT_CONNECTED);
      memh = pump.worker.register(stage ?? part);
      return ucp.ucp_tag_send_sync_nbx(peer.ep, stage ?? part, count, tagOf(remote, this.ownRank, key), {
        memh,
        cb: { send: callback },
      });
    }, finished);
    if (typeof outcome === 'number') pump.later(() => finished(outcome));
    else requests.add(outcome);
  }

  cancel(local: number): void {
    const { ucp, handle } = this.pump.worker;
    const [sends, recvs] = [this.sends.drop(local), this.recvs.drop(local)];
    for (const flow of [...sends, ...recvs]) flow.cancelled = true;
    for (const { requests } of recvs)
      for (const request of requests) if (request.isOpen) ucp.ucp_request_cancel(handle, request);
    this.peer.settle(recvs.flatMap(({ staged, requests }) => (staged ? [] : [...requests])));
    if (sends.length > 0) this.peer.tell(Kind.Abandoned, sends[0].transfer.remote);
  }

  /** Takes and drops what the peer sent for a communicator that is over here, so that it gets its buffers back. */
  discard(local: number): void {
    const { ucp, handle } = this.pump.worker;
    for (;;) {
      const { result: message } = ucp.ucp_tag_probe_nb(handle, tagOf(local, this.peerRank, 0), WITHOUT_KEY, 1);
      if (message === null) return;
      this.pump.start(
        (recv) => ucp.ucp_tag_msg_recv_nbx(handle, NOTHING, 0, message, { cb: { recv } }),
        () => undefined,
      );
    }
  }
}
