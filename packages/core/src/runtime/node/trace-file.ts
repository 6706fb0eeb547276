/** A trace file in Chrome's JSON format. Each append writes over the closing brackets and adds them again. */
import { closeSync, ftruncateSync, mkdirSync, openSync, writeFileSync, writeSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { invalid } from '../../errors.js';
import type { TraceFile } from '../trace.js';
import { messageOf } from '../../wording.js';

const FORMAT_VERSION = 1;
const END = '\n]}\n';

/** Creates the file under a name that is free, so that it never replaces an earlier run's trace. */
function create(folder: string, rank: number, text: string): string {
  mkdirSync(folder, { recursive: true });
  for (let run = 1; ; run++) {
    const path = join(folder, run === 1 ? `rank-${rank}.json` : `rank-${rank}.${run}.json`);
    try {
      writeFileSync(path, text, { flag: 'wx' });
      return path;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
    }
  }
}

export function openTrace(folder: string, rank: number): TraceFile {
  const start = `{"otherData":${JSON.stringify({ format: 'tutti-trace', version: FORMAT_VERSION, rank })},"traceEvents":[`;
  let path: string;
  try {
    path = create(resolve(folder), rank, start + END);
  } catch (cause) {
    throw invalid(`init: rank ${rank} cannot write its trace in TUTTI_TRACE_DIR: ${messageOf(cause)}`, cause);
  }
  // Everything from `position` to `size` is written over by the next append.
  let position = start.length;
  let size = position + END.length;
  return {
    append(events, pending): void {
      const isFirst = position === start.length;
      const texts = [...events, ...pending].map((event, i) => `${isFirst && i === 0 ? '' : ','}\n${event}`);
      const bytes = Buffer.from(texts.join('') + END);
      // Blanks cover what is left of a longer end, as the rank may be killed before it has cut that off.
      const padded = Buffer.concat([bytes, Buffer.alloc(Math.max(0, size - position - bytes.length), ' ')]);
      const file = openSync(path, 'r+');
      try {
        for (let at = 0; at < padded.length;) at += writeSync(file, padded, at, padded.length - at, position + at);
        size = position + bytes.length;
        if (padded.length > bytes.length) ftruncateSync(file, size);
      } catch (error) {
        // A full disk may have taken part of the write. The brackets go back where they were, so that the earlier
        // events can still be read.
        ftruncateSync(file, position + END.length);
        writeSync(file, END, position);
        throw error;
      } finally {
        closeSync(file);
      }
      position += Buffer.byteLength(texts.slice(0, events.length).join(''));
    },
  };
}
