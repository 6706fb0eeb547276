/** The script of the progress thread that runs a process's transport. It is embedded as text, with what it needs of core. */
import { workerData } from 'node:worker_threads';
import { serveProgress } from '@tutti/core/progress';
import { Heap } from '../heap/heap.js';
import { tcp } from '../tcp/link.js';

export interface TransportData {
  readonly module: WebAssembly.Module;
  readonly memory: WebAssembly.Memory;
  readonly start: { readonly group: { readonly size: number } };
}

const { module, memory, start } = workerData as TransportData;
void serveProgress(start, new Heap(module, memory, start.group.size), tcp);
