/** Reaches the thread of a rank in another process, to fence it. `native/fence.cpp` is the receiving end. */
import { readFileSync, readlinkSync } from 'node:fs';
import type { ThreadIds } from '@tutti/core/internal';
import { checked, type Addon } from './addon.js';

export interface Thread {
  readonly pidSpace: string;
  readonly pid: number;
  readonly tid: number;
  /** The signal that fences the thread. */
  readonly signal: number;
  /** The thread's folder in /proc, whose ids may be those of an outer pid namespace. */
  readonly folder: string;
}

export const ownThread = (addon: Addon): Thread => ({
  pidSpace: readlinkSync('/proc/self/ns/pid'),
  pid: process.pid,
  tid: addon.threadId(),
  signal: checked('taking a real-time signal', addon.listenForFences()),
  folder: `/proc/${readlinkSync('/proc/thread-self')}`,
});

/** Another thread of the same process. */
export const siblingOf = (thread: Thread, { tid, tidInProc }: ThreadIds): Thread => ({
  ...thread,
  tid,
  folder: thread.folder.replace(/\d+$/, String(tidInProc)),
});

/** Processes that could not fence each other must not share a heap. */
export function checkReachable(addon: Addon, own: Thread, { pidSpace, pid, tid }: Thread): void {
  if (pidSpace !== own.pidSpace) throw new Error('these processes are in different pid namespaces');
  checked(`signalling process ${pid}`, addon.signal(pid, tid, 0));
}

/**
 * Whether a thread is off the processor and not waiting for it: stopped, traced, frozen or asleep. Such a thread is
 * inside the kernel, and handles its pending signals before it runs another instruction of its own.
 */
export function isPaused({ folder }: Thread): boolean {
  try {
    // The state follows the program's name, which may hold anything.
    return !readFileSync(`${folder}/stat`, 'latin1').split(') ').at(-1)!.startsWith('R');
  } catch {
    // Either the thread has just ended, which its life pipe is about to show, or this process is out of descriptors for
    // now.
    return false;
  }
}
