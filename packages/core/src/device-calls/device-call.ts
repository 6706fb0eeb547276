/** Collectives that have a buffer, or the scalar of their op, outside host memory. */
import { platform } from '#platform';
import type { Channel, DeviceCall, Extent, Fabric } from '../backend/device-link.js';
import type { CollectiveName } from '../backend/engine.js';
import { sourcesOf } from '../runtime/calls/collectives.js';
import { fabricAmong } from '../runtime/calls/device-selection.js';
import type { CallPlan } from '../runtime/calls/plan.js';
import { PreMulSum } from '../runtime/calls/pre-mul-sum.js';
import { scalesFor } from '../runtime/calls/scales.js';
import { NO_OPTIONS, type Given } from '../checks.js';
import { newArray } from '../data/arrays.js';
import type { Device } from '../data/device.js';
import type { TypedArray } from '../data/dtypes.js';
import type { Elements, Region } from '../data/region.js';
import type { Steps, Work } from '../data/work.js';
import { DriverRegion } from '../device/base-device.js';
import { Mirror, needsMirrors, withMirrors } from '../device/mirror.js';
import { chunkBytesOf, copyThroughHost, JoinedRegion, regionOf, withTemporary } from '../device/regions.js';
import { fillWith } from '../data/ops/identity.js';
import { Call, type Special } from '../runtime/call.js';
import type { Context } from '../runtime/context.js';
import { driver } from '../runtime/driver.js';
import { executeAgreed, scalarsOf } from '../runtime/execute-agreed.js';
import type { Handle } from '../runtime/handle.js';
import type { Scope } from '../runtime/operation.js';
import { ALGORITHMS } from '../schedules/algorithms/index.js';
import { HostCopies } from './host-copies.js';
import { Job } from './job.js';
import { arraysOfMirrors, StagedSegments } from './staging.js';

const channels = new WeakMap<Context, Channel>();
/**
 * The device's checkpoint at the start of a composed call, by that call's scope. It is set only for calls that give the
 * device no work of their own.
 */
export const checkpoints = new WeakMap<Scope, unknown>();

const fabricOf = ({ link, route }: Context): Fabric | undefined => fabricAmong(link.deviceLink, route.members);

function channelOf(context: Context, fabric: Fabric): Channel {
  const known = channels.get(context);
  if (known !== undefined) return known;
  const channel = fabric.open(context.route);
  channels.set(context, channel);
  context.attachments.add({ fail: () => channel.abort(), close: () => channel.close() });
  return channel;
}

/** The extent of a region, if it is one contiguous run of the link's own device. */
export function ownExtent({ link }: Context, region: Region | undefined): Extent | undefined {
  return region instanceof DriverRegion && region.device === link.deviceLink?.device ? region.extent : undefined;
}

/** The extents of a bucket's buffers, if all are on the link's own device. */
function ownParts(context: Context, region: Region | undefined): Extent[] | undefined {
  const parts = region instanceof JoinedRegion ? region.members.map((member) => ownExtent(context, member)) : undefined;
  return parts?.every((part) => part !== undefined) ? parts : undefined;
}

function* copy(context: Context, from: Region, to: Region): Steps {
  const { deviceLink } = context.link;
  const [whole, parts] =
    from instanceof JoinedRegion ? [to, from.members] : [from, (to as JoinedRegion).members ?? [to]];
  const extents = parts.map((part) => ownExtent(context, part));
  if (deviceLink?.copy === undefined || ownExtent(context, whole) === undefined || extents.includes(undefined))
    return yield* copyThroughHost(from, to);
  let offset = 0;
  const pairs = extents.map((extent): [Extent, Extent] => {
    const inWhole = (whole as DriverRegion).part(offset, extent!.length);
    offset += extent!.length;
    return whole === to ? [extent!, inWhole] : [inWhole, extent!];
  });
  yield deviceLink.copy(pairs);
}

/** Runs `use` with a stand-in on `device`, which gets a copy of `source`, and is then copied to `target`. */
function standIn(
  context: Context,
  device: Device,
  source: Region | undefined,
  target: Region | undefined,
  use: (region: Region) => Steps,
): Steps {
  const { type, length } = (source ?? target)!;
  return withTemporary(device, type, length, function* (region) {
    if (source !== undefined) yield* copy(context, source, region);
    yield* use(region);
    if (target !== undefined) yield* copy(context, region, target);
  });
}

/** The scalar that the vendor's library reads for itself. */
function scalarOnDevice({ plan, scope }: Call): Extent | undefined {
  const readsIt = plan.byLibrary && !fabricOf(scope.context)!.isComplete;
  return plan.op instanceof PreMulSum && readsIt ? ownExtent(scope.context, plan.op.region) : undefined;
}

function tallyCounts(context: Context, { collective, type, root, request }: CallPlan): void {
  const { rank, size } = context;
  const { counts, recvCounts = counts } = request;
  const takes = (to: number, from: number): boolean => {
    const [first, end] = sourcesOf(collective, to, size, root);
    return to !== from && from >= first && from < end;
  };
  for (let peer = 0; peer < size; peer++) {
    if (takes(peer, rank)) context.bytesSent += counts![collective.splitsInput ? peer : rank] * type.bytes;
    if (takes(rank, peer)) context.bytesReceived += recvCounts![collective.joinsOutput ? peer : rank] * type.bytes;
  }
}

/** Counts the bytes as an engine's call or a schedule does on the host. */
function tally(context: Context, plan: CallPlan): void {
  if (plan.byLibrary && plan.request.counts !== undefined) return tallyCounts(context, plan);
  if (plan.byLibrary) {
    context.bytesSent += plan.bytesOut;
    context.bytesReceived += plan.bytesIn;
    return;
  }
  const segments = plan.segments();
  for (let segment = 0; segment < segments.length; segment++) {
    for (const step of segments.schedule(segment).steps) {
      if (step.kind === 'send') context.bytesSent += step.span.count * plan.type.bytes;
      if (step.kind === 'recv') context.bytesReceived += step.span.count * plan.type.bytes;
    }
  }
}

/** What lets the device run a call with no step of the host's before or after it. A call on stand-ins has neither. */
type Pipelining = Pick<DeviceCall, 'after' | 'launched'>;

function* onFabric(
  call: Call,
  input: Region | undefined,
  output: Region | undefined,
  copiesInput: boolean,
  pipelining?: Pipelining,
): Steps {
  const { plan } = call;
  const { context } = call.scope;
  const { device } = context.link.deviceLink!;
  const fabric = fabricOf(context)!;
  const from = ownExtent(context, input);
  const to = ownExtent(context, output);
  const parts = fabric.packs ? ownParts(context, input) : undefined;
  // Rank 0 of an exclusive scan writes nothing to its stand-in, and gets the identity over it afterwards.
  if (parts === undefined && input !== undefined && (from === undefined || copiesInput)) {
    const inPlace = input === output && !copiesInput;
    return yield* standIn(context, device, input, inPlace ? output : undefined, (region) =>
      onFabric(call, region, inPlace ? region : output, false),
    );
  }
  if (parts === undefined && output !== undefined && to === undefined)
    return yield* standIn(context, device, undefined, output, (region) => onFabric(call, input, region, false));
  const scalars = scalarsOf(call);
  yield channelOf(context, fabric).run({
    ...pipelining,
    collective: plan.collective.name as CollectiveName,
    dtype: plan.type.name,
    op: plan.kernel,
    root: plan.root,
    count: plan.count,
    input: from,
    output: to,
    parts,
    counts: plan.request.counts,
    scales: scalars && scalesFor(plan.type, [...scalars, undefined]),
    scalar: scalarOnDevice(call),
    siblings: { isOnly: context.session.openContexts().length === 1, splits: context.splits },
    segments: plan.byLibrary ? undefined : plan.segments(),
  });
  tally(context, plan);
}

const isMirrorOrNone = (region: Region | undefined): region is Mirror | undefined =>
  region === undefined || region instanceof Mirror;

function* throughHost(call: Call, input: Region | undefined, output: Region | undefined, copiesInput: boolean): Steps {
  const { context } = call.scope;
  if (needsMirrors([input, output])) {
    // A mirror of the input is already a copy of it.
    const stillCopies = (from: Region | undefined): boolean => copiesInput && from === input;
    return yield* withMirrors(input, output, copiesInput, (from, to) => throughHost(call, from, to, stillCopies(from)));
  }
  const device = input?.device ?? output?.device;
  if (copiesInput) {
    const rest = (region: Region): Steps => throughHost(call, region, output, false);
    return yield* standIn(context, device ?? context.session.device, input, undefined, rest);
  }
  // One copy on the device each way costs less than a read and a write for each of a bucket's buffers.
  if (context.link.deviceLink?.copy !== undefined && ownParts(context, input) !== undefined)
    return yield* standIn(context, device!, input, output, (region) => throughHost(call, region, region, false));
  if (isMirrorOrNone(input) && isMirrorOrNone(output) && (input ?? output) !== undefined) {
    const arrays = yield* arraysOfMirrors(call, input, output);
    yield executeAgreed(call, call.plan.segments(), arrays);
  } else yield executeAgreed(call, new StagedSegments(call, input, output, device));
}

function* fill(region: Region, record: Uint8Array): Steps {
  const { type, length } = region;
  const most = (Math.ceil(chunkBytesOf(region) / record.length) * record.length) / type.bytes;
  const chunk = newArray('exclusiveScan', type, Math.min(length, most));
  fillWith(chunk, record);
  for (let at = 0; at < length; at += most) yield* region.store(at, chunk.subarray(0, length - at));
}

function* run(
  call: Call,
  input: Region | undefined,
  output: Region | undefined,
  special: Special | undefined,
  after: unknown,
): Steps {
  const { plan } = call;
  // The peers of a passive device may have arrays, and they run the schedule even if it is empty.
  if (plan.count === 0 && plan.request.counts === undefined && plan.request.memory !== 'passive') return;
  const copiesInput = special?.copiesInput ?? false;
  const launched = (): void => {
    if (call.work !== undefined) call.work.isLaunched = true;
    call.scope.context.advance();
  };
  if (!plan.onFabric) yield* throughHost(call, input, output, copiesInput);
  else yield* onFabric(call, input, output, copiesInput, { after, launched: special?.identity ? undefined : launched });
  if (special?.identity !== undefined) yield* fill(output!, special.identity);
}

/**
 * Holds a call at the head of its queue until its scalar has been read from the device, since that travels with the
 * agreement. The read poses as the call's work. When it ends, the call is marked as not begun, and the queue starts it.
 */
function readScalarFirst(call: Call, op: PreMulSum): void {
  const job = new Job(call.scope.context, call, op.fetch());
  const work: Work = {
    advance() {
      if (Number.isNaN(call.startedAt)) call.startedAt = platform.now();
      if (job.advance() !== 'done') return 'waiting';
      call.begun = false;
      call.work = undefined;
      driver.kick();
      return 'working';
    },
    cancel: () => call.delayFailure(job.cancel()),
  };
  call.begun = true;
  call.work = work;
}

function buffersOf(input: Elements | undefined, output: Elements | undefined): Special {
  return {
    reads: input === undefined || input === output ? [] : [input],
    writes: output === undefined ? [] : [output],
  };
}

export function submitToDevice(
  scope: Scope,
  plan: CallPlan,
  input: Elements | undefined,
  output: Elements | undefined,
  result: unknown,
  options: Given,
  special: Special | undefined,
): Handle<unknown> {
  let call: Call;
  if (plan.request.memory === undefined) {
    const operands = { plan, input: input as TypedArray | undefined, output: output as TypedArray | undefined };
    call = new Call(scope, operands, result, options, special);
  } else if (plan.request.memory === 'passive' && !ALGORITHMS.has(plan.algorithm)) {
    call = new Call(scope, { plan, input: undefined, output: undefined }, result, options, buffersOf(input, output));
    call.begun = true;
    call.work = new HostCopies(call, input, output, (inner, onHost, from, to) =>
      submitToDevice(inner, onHost, from, to, undefined, NO_OPTIONS, { identity: special?.identity }),
    );
  } else {
    const from = input && regionOf(input, plan.type);
    const to = output === input ? from : output && regionOf(output, plan.type);
    // A scalar on the device is read when the call runs, and so after whatever has written it by then.
    const runsAhead = plan.onFabric && !(plan.op instanceof PreMulSum && plan.op.region !== undefined);
    const after = runsAhead ? (checkpoints.get(scope) ?? scope.context.link.deviceLink!.checkpoint?.()) : undefined;
    call = new Call(scope, { plan, input: undefined, output: undefined }, result, options, {
      ...buffersOf(input, output),
      runsAhead,
      compose() {
        const job = new Job(scope.context, call, run(call, from, to, special, after));
        return { advance: () => job.advance(), cancel: () => call.delayFailure(job.cancel()) };
      },
    });
  }
  const { op } = plan;
  if (!call.begun && op instanceof PreMulSum && op.region !== undefined && scalarOnDevice(call) === undefined)
    readScalarFirst(call, op);
  return call.admit() ? scope.queue.add(call) : call.toHandle();
}
