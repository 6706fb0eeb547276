/** The limits under which memory counts as soon as it is mapped, touched or not. */
import { freemem } from 'node:os';
import type { MemoryLimit } from '../backend/machine.js';
import { systemFile } from './system-files.js';

/** V8 reserves this much address space for a WebAssembly memory of any size, unless it has the flag below. */
const GUARDED_BYTES = 10 * 2 ** 30;
const NO_GUARDS = '--disable-wasm-trap-handler';

const bytesIn = (text: string, field: string): number =>
  1024 * Number(new RegExp(`^${field}:\\s*(\\d+)`, 'm').exec(text)?.[1]);

function ulimit(title: string, flag: string, usage: string): MemoryLimit | undefined {
  const bytes = Number(new RegExp(`^Max ${title}\\s+(\\d+)`, 'm').exec(systemFile('/proc/self/limits'))?.[1]);
  if (Number.isNaN(bytes)) return undefined;
  return { name: `ulimit ${flag} ${bytes / 1024}`, room: bytes - bytesIn(systemFile('/proc/self/status'), usage) };
}

export const addressLimit = (): MemoryLimit | undefined => ulimit('address space', '-v', 'VmSize');

function commitLimit(): MemoryLimit | undefined {
  // Node cannot read the commit limit, so free memory stands in for it. Pages that are committed but untouched still count as free.
  if (process.platform === 'win32') return { name: "Windows's commit limit", room: freemem(), isHostWide: true };
  if (systemFile('/proc/sys/vm/overcommit_memory').trim() !== '2') return undefined;
  const info = systemFile('/proc/meminfo');
  const room = bytesIn(info, 'CommitLimit') - bytesIn(info, 'Committed_AS');
  return { name: 'vm.overcommit_memory=2', room, isHostWide: true };
}

/** The flags that a Node process needs in order to have a heap here, and that this one lacks. */
export function flagsForHeap(): string[] {
  const isSet = [...process.execArgv, process.env.NODE_OPTIONS ?? ''].some((flags) => flags.includes(NO_GUARDS));
  // A rank may need a few memories, and its threads need room too.
  const isTight = (addressLimit()?.room ?? Infinity) < 3 * GUARDED_BYTES;
  return isTight && !isSet && process.allowedNodeEnvironmentFlags.has(NO_GUARDS) ? [NO_GUARDS] : [];
}

export function memoryLimit(): MemoryLimit | undefined {
  const address = addressLimit();
  const remedy = `V8 reserves 10 GiB of address space for any heap, unless Node runs with ${NO_GUARDS}, as in NODE_OPTIONS`;
  const limits = [
    address && flagsForHeap().length > 0 ? { ...address, remedy } : address,
    ulimit('data size', '-d', 'VmData'),
    commitLimit(),
  ];
  return limits.filter((limit) => limit !== undefined).sort((a, b) => a.room - b.room)[0];
}
