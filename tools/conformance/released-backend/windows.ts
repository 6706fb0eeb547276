/** Windows of the backend's own: in shared memory among threads, and as `RemoteMemory` among processes. */
import { TuttiError } from '@tutti/core';
import type { Done, Group, RemoteMemory, WindowMaker } from '@tutti/core/backend';
import type { Frames } from './frames.js';
import { allocate } from './memory.js';

const ARENA_BYTES = 2 ** 25;
const ACCESSES = ['put', 'get', 'add', 'swap', 'compareExchange'];

const wordsOf = (...numbers: number[]): Uint8Array => new Uint8Array(Uint32Array.from(numbers).buffer);
const wordAt = (bytes: Uint8Array, index: number): number =>
  new DataView(bytes.buffer, bytes.byteOffset).getUint32(4 * index, true);

/** Each rank's parts come from an arena of its own, and are never reused. */
export async function sharedWindows(group: Group): Promise<WindowMaker> {
  const arenas = await group.exchange(new SharedArrayBuffer(ARENA_BYTES));
  let used = 0;
  return {
    expose(route, bytes) {
      const start = used;
      if (start + bytes > ARENA_BYTES) throw new TuttiError('ERR_OUT_OF_MEMORY', `no room for ${bytes} bytes.`);
      used += 8 * Math.ceil(bytes / 8);
      return {
        local: new Uint8Array(arenas[group.rank], start, bytes),
        key: wordsOf(start),
        open: (keys, lengths) =>
          route.members.map((member, rank) => new Uint8Array(arenas[member], wordAt(keys[rank], 0), lengths[rank])),
        cancel() {},
        close() {},
      };
    },
  };
}

/** Carries out an access at its target, and returns the reply. */
function serve(part: Uint8Array, access: string, offset: number, length: number, data: Uint8Array): Uint8Array {
  const cell = part.subarray(offset, offset + length);
  const before = cell.slice(0, access === 'put' ? 0 : length);
  if (access === 'add') {
    for (let i = 0, carry = 0; i < length; i++, carry >>= 8) cell[i] = carry += cell[i] + data[i];
  } else if (access === 'compareExchange' ? before.every((byte, i) => byte === data[length + i]) : access !== 'get') {
    cell.set(data.subarray(0, length));
  }
  return before;
}

export function remoteWindows(frames: Frames): WindowMaker {
  const parts: Uint8Array[] = [];
  const replies = new Map<number, (body: Uint8Array) => void>();
  let lastAccess = 0;

  frames.on.access = (from, [id, part, access], body) => {
    const reply = serve(parts[part], ACCESSES[access], wordAt(body, 0), wordAt(body, 1), body.subarray(8));
    frames.send(from, 'reply', [id], [reply]);
  };
  frames.on.reply = (_, [id], body) => {
    replies.get(id)!(body);
    replies.delete(id);
  };

  return {
    expose(route, bytes) {
      const local = allocate(bytes);
      let isCancelled = false;
      const remote = (to: number, part: number): RemoteMemory => {
        const ask = (access: string, offset: number, buffer: Uint8Array, data: Uint8Array[], done: Done): void => {
          replies.set(++lastAccess, (body) => isCancelled || (buffer.set(body), done()));
          const numbers = [lastAccess, part, ACCESSES.indexOf(access)];
          frames.send(to, 'access', numbers, [wordsOf(offset, buffer.length), ...data]);
        };
        return {
          hasBitwise: false,
          put: (offset, data, done) => ask('put', offset, data, [data], done),
          get: (offset, into, done) => ask('get', offset, into, [], done),
          atomic: (op, offset, cell, expected, done) =>
            ask(op, offset, cell, expected ? [cell, expected] : [cell], done),
        };
      };
      return {
        local,
        key: wordsOf(parts.push(local) - 1),
        open: (keys) => route.members.map((member, rank) => remote(member, wordAt(keys[rank], 0))),
        cancel: () => void (isCancelled = true),
        close() {},
      };
    },
  };
}
