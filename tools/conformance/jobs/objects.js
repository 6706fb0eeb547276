// Fails unless every rank reads every other's object.
import { deepStrictEqual } from 'node:assert';
import { encode, init } from '@tutti/core';

const of = (rank) => ({ rank, map: new Map([[1n, new Date(rank)]]), half: encode('f16', [rank]), text: 'é\ud800' });

const comm = await init({ backend: 'wasm-cpu' });
deepStrictEqual(await comm.allGatherObject(of(comm.rank)), [...Array(comm.size).keys()].map(of));

// Views stay joined, and follow a buffer that grows.
const buffer = new ArrayBuffer(8, { maxByteLength: 16 });
for (const [whole, half] of await comm.allGatherObject([new Uint8Array(buffer), new Uint8Array(buffer, 4, 4)])) {
  whole.buffer.resize(12);
  deepStrictEqual([whole.fill(7).length, [...half]], [12, [7, 7, 7, 7]]);
}

// A thrown DOMException arrives, and so do the fields of an error.
const service = await comm.service({
  decode: (text) => atob(text),
  fail() {
    throw Object.assign(new AggregateError([new RangeError('inner')], 'outer'), { code: 'E_MINE', retry() {} });
  },
  half: () => new Float16Array(1),
});
for (let rank = 0; rank < comm.size; rank++) {
  const [dom, own] = await Promise.all(
    [service.at(rank).decode('%'), service.at(rank).fail()].map((call) => call.catch(({ cause }) => cause)),
  );
  deepStrictEqual([dom instanceof DOMException, dom.name], [true, 'InvalidCharacterError']);
  deepStrictEqual([own.code, own.errors[0].message, 'retry' in own], ['E_MINE', 'inner', false]);
}

// A class that only the sender's runtime has fails that one call or receive.
const expected = globalThis.Float16Array ? 'Float16Array' : 'ERR_UNSUPPORTED';
const last = comm.size - 1;
if (comm.rank === last) await comm.sendObject(new Float16Array(1), { to: 0 });
const arrivals = [service.at(last).half()];
if (comm.rank === 0) arrivals.push(comm.recvObject({ from: last }).then(({ value }) => value));
for (const { value, reason } of await Promise.allSettled(arrivals))
  deepStrictEqual(value?.constructor.name ?? reason.cause.code ?? reason.code, expected);
await service.close();
await comm.close();
