// What a program can do to the bindings, right and wrong. It runs as a script, so that it can run under AddressSanitizer
// too, and prints the name of each case that passed. Its argument is the folder of a built copy of the package.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';

const folder = workerData?.folder ?? process.argv[2];
const C = await import(`${folder}/dist/bindings.js`);
const ucp = C.loadUcp(process.env.TUTTI_UCX_LIBRARY);
const ANY_TAG = 2n ** 64n - 1n;

function open() {
  const config = ucp.ucp_config_read();
  ucp.ucp_config_modify(config, 'TLS', 'sysv,tcp');
  ucp.ucp_config_modify(config, 'NET_DEVICES', 'lo');
  const features =
    C.UCP_FEATURE_TAG | C.UCP_FEATURE_AM | C.UCP_FEATURE_RMA | C.UCP_FEATURE_AMO64 | C.UCP_FEATURE_STREAM;
  const context = ucp.ucp_init_version(1, ucp.ucp_get_version().minor_version, { features }, config);
  ucp.ucp_config_release(config);
  const workers = [0, 1].map(() => ucp.ucp_worker_create(context, { flags: C.UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK }));
  const [ep, back] = workers.map((worker, i) => {
    const { address } = ucp.ucp_worker_query(workers[1 - i], { field_mask: C.UCP_WORKER_ATTR_FIELD_ADDRESS });
    const made = ucp.ucp_ep_create(worker, { address: address.bytes() });
    ucp.ucp_worker_release_address(workers[1 - i], address);
    return made;
  });
  const until = (holds) => {
    for (const limit = Date.now() + 20_000; !holds(); assert.ok(Date.now() < limit))
      workers.forEach((worker) => ucp.ucp_worker_progress(worker));
  };
  const finish = (request) => {
    if (request === null) return;
    until(() => ucp.ucp_request_check_status(request) !== C.UCS_INPROGRESS);
    assert.equal(ucp.ucp_request_check_status(request), C.UCS_OK);
    ucp.ucp_request_free(request);
  };
  const close = () => {
    for (const worker of workers) if (worker.isOpen) ucp.ucp_worker_destroy(worker);
    ucp.ucp_cleanup(context);
  };
  return { context, sender: workers[0], receiver: workers[1], ep, back, until, finish, close };
}

const refused = (call, code, words) =>
  assert.throws(call, (error) => error.code === code && error.message.includes(words));
const invalid = (call, words) => refused(call, 'ERR_INVALID_ARGUMENT', words);
const pattern = (length) => Uint8Array.from({ length }, (_, i) => i % 251);

async function collectGarbage() {
  for (let i = 0; i < 3; i++) await new Promise((resolve) => setTimeout(resolve, 5, globalThis.gc()));
}

const CASES = {
  'a tag of 64 bits arrives whole, in a callback'({ receiver, ep, until, finish }) {
    const [into, seen] = [new Uint8Array(9), []];
    const recv = (...values) => seen.push(values);
    const request = ucp.ucp_tag_recv_nbx(receiver, into, 9, 0, 0, { cb: { recv } });
    finish(ucp.ucp_tag_send_nbx(ep, pattern(5), 5, ANY_TAG - 1n));
    until(() => seen.length > 0);
    assert.equal(seen[0][0], request);
    assert.deepEqual(
      [seen[0].slice(1), into.subarray(0, 5)],
      [[C.UCS_OK, { sender_tag: ANY_TAG - 1n, length: 5n }], pattern(5)],
    );
    ucp.ucp_request_free(request);
  },

  'a short active message is copied, and a long one is received by its handle'({ receiver, ep, until, finish }) {
    const seen = [];
    ucp.ucp_worker_set_am_recv_handler(receiver, { id: 3, cb: (header, _, data) => seen.push([header, data]) });
    finish(ucp.ucp_am_send_nbx(ep, 3, pattern(2), 2, pattern(7), 7));
    const sending = ucp.ucp_am_send_nbx(ep, 3, null, 0, pattern(500_000), 500_000, { flags: C.UCP_AM_SEND_FLAG_RNDV });
    until(() => seen.length === 2);
    const into = new Uint8Array(500_000);
    finish(ucp.ucp_am_recv_data_nbx(receiver, seen[1][1], into, into.length));
    finish(sending);
    assert.deepEqual([seen[0], into], [[pattern(2), pattern(7)], pattern(500_000)]);
    refused(() => ucp.ucp_am_data_release(receiver, seen[1][1]), 'ERR_CLOSED', 'ucp_am_data');
  },

  'a stream is polled, and lends its data'({ receiver, ep, back, until, finish }) {
    finish(ucp.ucp_stream_send_nbx(ep, pattern(6), 6));
    let ready = [];
    until(() => (ready = ucp.ucp_stream_worker_poll(receiver, 4, 0).poll_eps).length > 0);
    assert.equal(ready[0].ep, back);
    const { result: data } = ucp.ucp_stream_recv_data_nb(back);
    const bytes = data.bytes();
    assert.deepEqual(bytes, pattern(6));
    ucp.ucp_stream_data_release(back, data);
    assert.equal(bytes.length, 0);
  },

  'atomics are checked, and memory is not unmapped under an operation'({ context, receiver, ep, finish, until }) {
    const memh = ucp.ucp_mem_map(context, { length: 4096, flags: C.UCP_MEM_MAP_ALLOCATE });
    const { address: memory } = ucp.ucp_mem_query(memh, {
      field_mask: C.UCP_MEM_ATTR_FIELD_ADDRESS | C.UCP_MEM_ATTR_FIELD_LENGTH,
    });
    const { rkey_buffer_p: packed } = ucp.ucp_rkey_pack(context, memh);
    const rkey = ucp.ucp_ep_rkey_unpack(ep, packed.bytes());
    ucp.ucp_rkey_buffer_release(packed);
    const [cells, reply] = [new BigUint64Array(memory.bytes().buffer, 0, 1).fill(2n ** 63n), new BigUint64Array(1)];
    const add = (address, param, count = 1) =>
      ucp.ucp_atomic_op_nbx(ep, C.UCP_ATOMIC_OP_ADD, BigUint64Array.of(3n, 0n), count, address, rkey, param);
    finish(add(memory.address, { datatype: 8, reply_buffer: reply }));
    assert.deepEqual([reply[0], cells[0]], [2n ** 63n, 2n ** 63n + 3n]);
    invalid(() => add(memory.address + 4n, { datatype: 8 }), 'aligned');
    invalid(() => add(memory.address, { datatype: 8 }, 2), 'must be 1');
    invalid(() => add(memory.address, { datatype: 8, reply_buffer: new Uint8Array(4) }), 'has 4 bytes');
    invalid(
      () => ucp.ucp_atomic_op_nbx(ep, C.UCP_ATOMIC_OP_SWAP, reply, 1, memory.address, rkey, { datatype: 8 }),
      'reply_buffer',
    );
    invalid(
      () => ucp.ucp_atomic_op_nbx(ep, C.UCP_ATOMIC_OP_LAST, reply, 1, memory.address, rkey, { datatype: 8 }),
      'ucp_atomic_op_t',
    );
    invalid(() => ucp.ucp_ep_close_nbx(ep), 'ucp_rkey_h made from it');
    ucp.ucp_rkey_destroy(rkey);

    const request = ucp.ucp_tag_recv_nbx(receiver, cells, 8, 1, ANY_TAG);
    invalid(() => ucp.ucp_mem_unmap(context, memh), 'pending operation');
    ucp.ucp_request_cancel(receiver, request);
    until(() => ucp.ucp_request_check_status(request) === C.UCS_ERR_CANCELED);
    ucp.ucp_request_free(request);
    ucp.ucp_mem_unmap(context, memh);
    assert.equal(cells.length, 0);
    refused(() => memory.bytes(), 'ERR_CLOSED', 'released');
  },

  'a wrong, forged, foreign or closed handle is refused'({ context, sender, receiver, ep }) {
    const forged = Object.create(Object.getPrototypeOf(sender), { type: { value: 'ucp_worker_h' } });
    for (const wrong of [context, forged, sender.address, null, undefined, {}, new Proxy(sender, {})]) {
      invalid(() => ucp.ucp_worker_progress(wrong), 'must be a ucp_worker_h');
    }
    assert.throws(() => new sender.constructor({}), TypeError);
    const request = ucp.ucp_tag_recv_nbx(receiver, new Uint8Array(1), 1, 1, ANY_TAG);
    invalid(() => ucp.ucp_request_cancel(sender, request), 'do not belong together');
    invalid(() => ucp.ucp_cleanup(context), 'ucp_worker_h made from it');
    invalid(() => ucp.adopt('ucp_ep_h', 8n), 'no ucp_ep_h');
    for (const worker of [sender, receiver]) ucp.ucp_worker_destroy(worker);
    for (const call of [
      () => ucp.ucp_worker_destroy(sender),
      () => ucp.ucp_worker_progress(sender),
      () => ucp.ucp_ep_flush_nbx(ep),
      () => ucp.ucp_request_free(request),
    ]) {
      refused(call, 'ERR_CLOSED', 'released');
    }
  },

  'a short, detached, resizable or lying buffer is refused'({ receiver, ep }) {
    const send = (buffer, count, param) => ucp.ucp_tag_send_nbx(ep, buffer, count, 1, param);
    const detached = new Uint8Array(8);
    structuredClone(detached.buffer, { transfer: [detached.buffer] });
    const lying = Object.defineProperties(new Uint8Array(2), { length: { value: 99 }, byteLength: { value: 99 } });
    invalid(() => send(new Uint8Array(4), 5), 'has 4 bytes, but the call uses 5');
    invalid(() => send(new DataView(new ArrayBuffer(9), 2), 2, { datatype: 4 }), 'has 7 bytes');
    invalid(() => send(new Uint8Array(4), 2n ** 63n), 'has 4 bytes');
    invalid(() => send(new Uint8Array(4), -1), 'count');
    invalid(() => send(lying, 99), 'has 2 bytes');
    invalid(() => send(detached, 0), 'is gone');
    invalid(() => send(new Uint8Array(new ArrayBuffer(8, { maxByteLength: 9 })), 8), 'resizable');
    invalid(() => send([1], 1), 'typed array');
    const late = new Uint8Array(8);
    const treacherous = {
      get flags() {
        return (structuredClone(late.buffer, { transfer: [late.buffer] }), 0);
      },
    };
    invalid(() => ucp.ucp_tag_recv_nbx(receiver, late, 8, 1, 1, treacherous), 'is gone');
  },

  'a record with a wrong field, bit or callback is refused'({ sender, receiver, ep }) {
    const flush = (param) => ucp.ucp_ep_flush_nbx(ep, param);
    invalid(() => flush({ flag: 1 }), 'no field `flag`');
    invalid(() => flush({ request: 1 }), 'no field `request`');
    invalid(() => flush({ op_attr_mask: C.UCP_OP_ATTR_FIELD_CALLBACK }), 'not given');
    invalid(() => flush({ cb: {} }), 'needs send or');
    invalid(() => flush({ cb: { send: 1 } }), 'a function');
    invalid(() => flush({ cb: { recv() {} } }), 'only `send`');
    invalid(() => ucp.ucp_ep_create(sender, { sockaddr: {} }), 'needs addr');
    invalid(() => ucp.ucp_stream_worker_poll(receiver, 2 ** 40, 0), 'length of `poll_eps`');
    invalid(() => ucp.ucp_config_read('a\0b'), 'null character');
    invalid(() => ucp.ucp_get_version(1), 'takes 0 arguments');
  },

  "a failed status has the library's name and text"({ sender }) {
    assert.throws(() => ucp.ucp_ep_create(sender, {}), {
      code: 'ERR_NATIVE',
      status: C.UCS_ERR_INVALID_PARAM,
      message: 'ERR_NATIVE: ucp_ep_create failed with UCS_ERR_INVALID_PARAM: Invalid parameter',
    });
    assert.match(ucp.ucp_worker_print_info(sender), /UCP worker/);
  },

  'a message that was only peeked at cannot be received'({ receiver, ep, until, finish }) {
    finish(ucp.ucp_tag_send_nbx(ep, pattern(3), 3, 7));
    let peeked;
    until(() => (peeked = ucp.ucp_tag_probe_nb(receiver, 7, ANY_TAG, 0)).result !== null);
    const into = new Uint8Array(3);
    refused(() => ucp.ucp_tag_msg_recv_nbx(receiver, into, 3, peeked.result), 'ERR_CLOSED', 'released');
    finish(ucp.ucp_tag_msg_recv_nbx(receiver, into, 3, ucp.ucp_tag_probe_nb(receiver, 7, ANY_TAG, 1).result));
    assert.deepEqual([into, peeked.info.length], [pattern(3), 3n]);
  },

  async 'a buffer outlives a transfer, a collection and the freeing of its request'({ receiver, ep, finish }) {
    const length = 3_000_000;
    let into = new Uint8Array(length);
    const first = ucp.ucp_tag_recv_nbx(receiver, into, length, 1, ANY_TAG);
    structuredClone(into.buffer, { transfer: [into.buffer] });
    into = new Uint8Array(length);
    ucp.ucp_request_free(ucp.ucp_tag_recv_nbx(receiver, into, length, 2, ANY_TAG));
    into = undefined;
    const sends = [1, 2].map((tag) => ucp.ucp_tag_send_sync_nbx(ep, pattern(length), length, tag));
    await collectGarbage();
    [...sends, first].forEach(finish);
  },

  'a callback may destroy the worker that is making progress'({ sender, receiver, ep }) {
    ucp.ucp_tag_recv_nbx(receiver, new Uint8Array(1), 1, 1, ANY_TAG, {
      cb: { recv: () => ucp.ucp_worker_destroy(receiver) },
    });
    ucp.ucp_tag_send_nbx(ep, pattern(1), 1, 1);
    while (receiver.isOpen) [sender, receiver].forEach((worker) => ucp.ucp_worker_progress(worker));
  },

  async 'four workers are ended in mid-operation, twice, and UCX still works'({ ep, finish }) {
    for (let round = 0; round < 2; round++) {
      const workers = [0, 1, 2, 3].map(() => new Worker(new URL(import.meta.url), { workerData: { folder } }));
      await Promise.all(workers.map((worker) => once(worker, 'message').then(() => worker.terminate())));
    }
    finish(ucp.ucp_ep_flush_nbx(ep));
  },

  'a WebAssembly trap is still an error'() {
    // One page of memory, and a function that loads from the address that it is given.
    const hex = '0061736d0100000001060160017f017f030201000503010001070501016600000a0901070020002802000b';
    const { f } = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(hex, 'hex'))).exports;
    assert.throws(() => f(70_000), WebAssembly.RuntimeError);
  },
};

function exchangeForever() {
  const { receiver, ep, finish } = open();
  for (let round = 0; ; round++) {
    const [data, done] = [new Uint8Array(1_000_000), () => undefined];
    const requests = [
      ucp.ucp_tag_recv_nbx(receiver, data, data.length, 1, ANY_TAG, { cb: { recv: done } }),
      ucp.ucp_tag_send_nbx(ep, data.slice(), data.length, 1),
    ];
    if (round === 2) parentPort.postMessage('busy');
    requests.forEach(finish);
  }
}

if (!isMainThread) exchangeForever();
for (const [name, run] of Object.entries(CASES)) {
  const world = open();
  await run(world);
  world.close();
  console.log(JSON.stringify({ passed: name, of: Object.keys(CASES).length }));
}
