/**
 * The system calls that Node has only as part of WASI, which is experimental. Each is tried before it is used, and
 * where one is missing or misbehaves its caller takes the public way.
 */
import type { WASIOptions } from 'node:wasi';
import { addressLimit } from './memory-limit.js';

type Calls = Record<string, (...words: number[]) => number>;

const STAGING_BYTES = 96 * 1024;
/**
 * The addresses, after the staging buffer, of `fd_read`'s arguments: an iovec for the buffer, an empty one, and the
 * count.
 */
const [VECTOR, EMPTY_VECTOR, COUNT] = [STAGING_BYTES, STAGING_BYTES + 8, STAGING_BYTES + 16];
const [AGAIN, INTERRUPTED] = [6, 27];

/** Makes no memory where address space is limited, as its guard regions might take the room that the heap's need. */
function makeMemory(): WebAssembly.Memory | undefined {
  try {
    return addressLimit() === undefined ? new WebAssembly.Memory({ initial: 2, maximum: 2 }) : undefined;
  } catch {
    return undefined;
  }
}

let shared: { readonly memory: WebAssembly.Memory | undefined; readonly words: Uint32Array } | undefined;

function open(): NonNullable<typeof shared> {
  if (shared !== undefined) return shared;
  const memory = makeMemory();
  const words = new Uint32Array(memory?.buffer ?? new ArrayBuffer(COUNT + 4));
  words[VECTOR / 4 + 1] = STAGING_BYTES;
  shared = { memory, words };
  return shared;
}

/** Returns what `check` makes of the calls, or nothing if anything throws. */
function tryCalls<T>(options: Partial<WASIOptions>, check: (calls: Calls) => T | undefined): T | undefined {
  // eslint-disable-next-line @typescript-eslint/unbound-method -- it is only put back
  const { emitWarning } = process;
  // Node warns that WASI is experimental, which is no concern of a program that never asked for it.
  process.emitWarning = (): void => undefined;
  try {
    const { WASI } = process.getBuiltinModule('node:wasi');
    const wasi = new WASI({ ...options, version: 'preview1' });
    wasi.initialize({ exports: { memory: open().memory } });
    return check(wasi.wasiImport);
  } catch {
    return undefined;
  } finally {
    process.emitWarning = emitWarning;
  }
}

let giveWay: (() => void) | undefined | null = null;

/** `sched_yield`. Handing a core to a rank that needs it takes a tenth of the time of sleeping and being woken. */
export function findGiveWay(): (() => void) | undefined {
  if (giveWay === null) giveWay = tryCalls({}, ({ sched_yield }) => (sched_yield() === 0 ? sched_yield : undefined));
  return giveWay;
}

/** The buffer that sockets are read into. It lies in the WebAssembly memory, as WASI can read into no other. */
export const stagingBuffer = (): Uint8Array => new Uint8Array(open().words.buffer, 0, STAGING_BYTES);

/**
 * Returns a function that reads a descriptor into the staging buffer, and gives the count. It gives 0 when there is
 * nothing to read. `readSync` would throw then, which takes longer than the whole of a short call.
 */
export function findQuietRead(fd: number): (() => number) | undefined {
  const { words } = open();
  return tryCalls({ stdin: fd, stdout: fd, stderr: fd }, ({ fd_read }) => {
    // A read of no bytes takes nothing from the socket.
    words[COUNT / 4] = 1;
    if (fd_read(0, EMPTY_VECTOR, 1, COUNT) !== 0 || words[COUNT / 4] !== 0) return undefined;
    return () => {
      const status = fd_read(0, VECTOR, 1, COUNT);
      if (status === 0) return words[COUNT / 4];
      if (status === AGAIN || status === INTERRUPTED) return 0;
      throw new Error(`reading failed with WASI's error ${status}`);
    };
  });
}
