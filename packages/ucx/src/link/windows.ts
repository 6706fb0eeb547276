/** Windows in registered memory, reached by UCX's put, get and atomics. A rank reaches its own part the same way. */
import { TuttiError } from '@tutti/core';
import { copyBytes, type Done, type Exposure, type RemoteMemory, type RemoteOp } from '@tutti/core/backend';
import { lengthOf } from '@tutti/core/internal';
import { canShrink } from '../generated/runtime/buffers.js';
import * as C from '../generated/ucp/index.js';
import type { Pump } from '../ucp/pump.js';
import type { Segment } from '../ucp/worker.js';
import type { Peer } from './peer.js';

const OPCODES: Record<RemoteOp, C.ucp_atomic_op_t> = {
  add: C.UCP_ATOMIC_OP_ADD,
  and: C.UCP_ATOMIC_OP_AND,
  or: C.UCP_ATOMIC_OP_OR,
  xor: C.UCP_ATOMIC_OP_XOR,
  swap: C.UCP_ATOMIC_OP_SWAP,
  compareExchange: C.UCP_ATOMIC_OP_CSWAP,
};

type Callback = Parameters<Parameters<Pump['start']>[0]>[0];

/** A part's key is its address, and then UCX's key. */
const ADDRESS_BYTES = 8;

class RemotePart implements RemoteMemory {
  readonly hasBitwise: boolean;
  private readonly address: bigint;
  private rkey: C.ucp_rkey_h | undefined;
  private requests = 0;
  /** The gets that write straight into the user's memory. */
  private readonly reads = new Set<C.ucp_request>();
  private cancelled = false;

  /** `peer` connects on first use. */
  constructor(
    private readonly pump: Pump,
    private readonly peer: () => Peer,
    private readonly key: Uint8Array,
  ) {
    // Over shared memory, UCX 1.13's fetching `and` and `or` change nothing, and its `xor` stores zero.
    this.hasBitwise = pump.worker.library.minor > 13;
    this.address = new DataView(key.buffer, key.byteOffset).getBigUint64(0, true);
  }

  put(offset: number, bytes: Uint8Array, done: Done): void {
    const { ucp } = this.pump.worker;
    const source = canShrink(bytes) ? bytes.slice() : bytes;
    this.run(
      (ep, rkey, send) =>
        ucp.ucp_put_nbx(ep, source, source.length, this.address + BigInt(offset), rkey, { cb: { send } }),
      // A put is over once its source may be reused. Only a flush says that it has landed.
      () => this.run((ep, _, send) => ucp.ucp_ep_flush_nbx(ep, { cb: { send } }), done),
    );
  }

  get(offset: number, into: Uint8Array, done: Done): void {
    const { length } = into;
    const peer = this.peer();
    // A get is staged if it needs the target's help: it could then finish after the window has failed, when the buffer
    // is the user's again.
    const stage = canShrink(into) || !(peer.readsAlone && !peer.isLocal) ? Buffer.allocUnsafeSlow(length) : undefined;
    const request = this.run(
      (ep, rkey, send) =>
        this.pump.worker.ucp.ucp_get_nbx(ep, stage ?? into, length, this.address + BigInt(offset), rkey, {
          cb: { send },
        }),
      () => {
        if (stage !== undefined && lengthOf(into) === length) copyBytes(into, stage);
        done();
      },
    );
    for (const read of this.reads) if (!read.isOpen) this.reads.delete(read);
    if (request !== undefined && stage === undefined) this.reads.add(request);
  }

  /** For a compare-and-swap, UCX takes the expected value as the operand, and the new one in the reply's place. */
  atomic(op: RemoteOp, offset: number, cell: Uint8Array, expected: Uint8Array | undefined, done: Done): void {
    const { ucp } = this.pump.worker;
    const param = { datatype: cell.length, reply_buffer: cell };
    this.run(
      (ep, rkey, send) =>
        ucp.ucp_atomic_op_nbx(ep, OPCODES[op], expected ?? cell, 1, this.address + BigInt(offset), rkey, {
          ...param,
          cb: { send },
        }),
      done,
    );
  }

  private run(
    begin: (ep: C.ucp_ep_h, rkey: C.ucp_rkey_h, callback: Callback) => C.ucp_request | null,
    done: Done,
  ): C.ucp_request | undefined {
    const { pump } = this;
    const peer = this.peer();
    const { ep } = peer;
    // The peer is lost, which the link is about to report.
    if (ep === undefined) return undefined;
    this.requests++;
    return pump.run(
      (callback) => begin(ep, (this.rkey ??= pump.worker.unpackKey(ep, this.key.subarray(ADDRESS_BYTES))), callback),
      (status) => {
        this.requests--;
        if (this.cancelled) this.dropKey();
        else if (status === C.UCS_OK) done();
        else pump.later(() => peer.failed(status));
      },
    );
  }

  cancel(): void {
    this.cancelled = true;
    if (this.reads.size > 0) this.peer().settle([...this.reads]);
    this.dropKey();
  }

  private dropKey(): void {
    if (this.requests === 0 && this.rkey !== undefined) this.pump.worker.dropKey(this.rkey);
  }
}

function allocate(pump: Pump, bytes: number): Segment {
  try {
    // Throws now if the runtime could not make an array this long. While untouched, the trial array costs no memory.
    if (bytes > 2 ** 31) new Uint8Array(bytes);
    return pump.worker.allocate(Math.max(bytes, ADDRESS_BYTES));
  } catch (cause) {
    throw new TuttiError('ERR_OUT_OF_MEMORY', `window: UCX cannot allocate and register ${bytes} bytes.`, { cause });
  }
}

/** `peers` has a way to each rank of the communicator. */
export function exposeRegistered(pump: Pump, peers: readonly (() => Peer)[], bytes: number): Exposure {
  const segment = allocate(pump, bytes);
  const key = Buffer.concat([new Uint8Array(BigUint64Array.of(segment.memory.address).buffer), segment.key]);
  let parts: RemotePart[] = [];
  const cancel = (): void => parts.forEach((part) => part.cancel());
  return {
    local: segment.memory.bytes().subarray(0, bytes).fill(0),
    key,
    open: (keys) => (parts = keys.map((other, rank) => new RemotePart(pump, peers[rank], other))),
    cancel,

    /** What is not freed here is freed with the worker. */
    close(quiet): void {
      cancel();
      try {
        if (quiet) pump.worker.free(segment);
      } catch {
        // The memory cannot be freed while a send that was given up still reads it.
      }
    },
  };
}
