/** The same calls by each library, on two threads and with its default settings. */
import { spawn, transfer, type Pool } from '@tutti/core';
import { Piscina } from 'piscina';
import { Tinypool } from 'tinypool';

const THREADS = 2;
const TASKS = new URL('./tasks.js', import.meta.url);

export interface Contender {
  empty(): Promise<unknown>;
  /** Keeps a thread busy for so long. */
  block(ms: number): Promise<unknown>;
  toEveryThread(data: Float32Array): Promise<number[]>;
  /** Moves an array to a thread, which adds 1 to its first element and moves it back. */
  bounce(data: Float32Array<ArrayBuffer>): Promise<Float32Array>;
  close(): Promise<void>;
}

export function spawnTutti(mode: 'threads' | 'processes'): Promise<Pool<typeof import('./tasks.js')>> {
  return spawn(TASKS, { ranks: THREADS, mode, backend: 'wasm-cpu' });
}

export async function open(library: string): Promise<Contender> {
  if (library === 'tutti') {
    const pool = await spawnTutti('threads');
    return {
      empty: () => pool.any.empty(),
      block: (ms) => pool.any.block(ms),
      toEveryThread: (data) => pool.all.lastOf(data),
      bounce: (data) => pool.any.bounce(transfer(data, [data.buffer])),
      close: () => pool.close(),
    };
  }
  const options = { filename: TASKS.href, minThreads: THREADS, maxThreads: THREADS };
  const pool = library === 'piscina' ? new Piscina(options) : new Tinypool(options);
  const bounce = library === 'piscina' ? 'bounceInPiscina' : 'bounceInTinypool';
  return {
    empty: () => pool.run(undefined, { name: 'empty' }),
    block: (ms) => pool.run(ms, { name: 'blockTask' }),
    // They cannot name a thread, but each idle one takes one task.
    toEveryThread: (data) =>
      Promise.all(Array.from({ length: THREADS }, () => pool.run(data, { name: 'lastOfTask' }) as Promise<number>)),
    bounce: (data) => pool.run(data, { name: bounce, transferList: [data.buffer] }) as Promise<Float32Array>,
    close: () => pool.destroy(),
  };
}
