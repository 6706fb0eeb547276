/**
 * Core's schedules on a stream. Copies and folds are launched as they come. Sends and receives are held until the next
 * wait and then go as one group, which is sound because a schedule never touches memory that is in transit.
 */
import type { DeviceCall, FoldStep, Schedule, Span } from '@tutti/core/backend';
import { ncclUint8, type Nccl } from '../generated/nccl/index.js';
import type { CallMemory } from '../gpu/call-memory.js';
import type { Gpu } from '../gpu/gpu.js';
import { BYTES_OF, tableBytes } from '../gpu/kernels.js';
import type { Program, Request } from './local-group.js';
import type { Pacer } from './pacer.js';

export class ScheduleRun {
  /** The scratch memory of one segment, and then the table of one fold. The stream orders their reuse. */
  readonly workspaceBytes: number;
  private readonly scratchBytes: number;
  private readonly schedules: readonly Schedule[];

  constructor(
    private readonly gpu: Gpu,
    private readonly nccl: Nccl,
    private readonly pacer: Pacer,
    private readonly call: DeviceCall,
    private readonly size: number,
  ) {
    const segments = call.segments!;
    this.schedules = Array.from({ length: segments.length }, (_, segment) => segments.schedule(segment));
    const longest = this.schedules.reduce((most, { scratch }) => Math.max(most, scratch), 0);
    this.scratchBytes = Math.ceil((longest * BYTES_OF[call.dtype]) / 8) * 8;
    this.workspaceBytes = this.scratchBytes + tableBytes(Math.max(2, size));
  }

  *program(memory: CallMemory): Program {
    const { gpu, nccl, pacer, call } = this;
    const [{ stream }, workspace] = [pacer, memory.scratch];
    const width = BYTES_OF[call.dtype];
    let group: Request[] = [];
    for (const [segment, { steps }] of this.schedules.entries()) {
      const at = ({ region, offset }: Span): number =>
        region === 'scratch'
          ? workspace + offset * width
          : memory[region]!.address + (offset + segment * call.segments!.window) * width;
      for (const step of [...steps, { kind: 'wait' } as const]) {
        if (step.kind === 'send' || step.kind === 'recv') {
          const { kind, peer, span } = step;
          const move = kind === 'send' ? nccl.ncclSend : nccl.ncclRecv;
          const issue: Request['issue'] = (comm) =>
            void move(at(span), span.count * width, ncclUint8, peer, comm!, stream.handle);
          group.push({ kind, peer, issue });
          continue;
        }
        if (step.kind === 'fold') {
          this.fold(step, at, workspace + this.scratchBytes);
        } else if (step.kind === 'copy') {
          const [from, to] = [at(step.from), at(step.to)];
          if (from !== to) gpu.cuda.cuMemcpyDtoDAsync(to, from, step.from.count * width, stream.handle);
        } else if (group.length > 0) {
          yield group;
          group = [];
        }
        yield* pacer.count(1);
      }
    }
  }

  private fold({ sources, targets, mode }: FoldStep, at: (span: Span) => number, table: number): void {
    const { dtype, op, scales } = this.call;
    const bits = scales && new DataView(scales.buffer, scales.byteOffset);
    this.gpu.kernels.fold(this.pacer.stream, table, {
      dtype,
      op: op === 'avg' && mode === 'partial' ? 'sum' : op!,
      length: targets[0].count,
      sources: sources.map(([span]) => at(span)),
      targets: targets.map(at),
      prefixes: mode === 'prefixes',
      ranks: this.size,
      scales: bits && sources.map(([, owner]) => bits.getBigUint64(8 * (owner < 0 ? this.size : owner), true)),
    });
  }
}
