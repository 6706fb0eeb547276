/** Everything that follows from a call's arguments apart from its buffers, worked out once and reused. */
import type { Fabric } from '../../backend/device-link.js';
import type { Collective, Engine, EnginePlan } from '../../backend/engine.js';
import type { Link, Route } from '../../backend/link.js';
import { checkChoice, checkString, type Given } from '../../checks.js';
import type { ElementType } from '../../data/dtypes.js';
import { invalid } from '../../errors.js';
import type { Reduction } from '../../data/ops/reduction.js';
import { ALGORITHM_NAMES } from '../../schedules/algorithms/index.js';
import { select, type Choice } from '../../schedules/selection.js';
import { show } from '../../wording.js';
import { blockLength, Runnable, type Blueprint, type Standing } from './blueprint.js';
import { codesOf, describe, state } from './descriptor.js';
import {
  differsFromHost,
  fabricAmong,
  isReproducibleByDefault,
  selectOnDevice,
  type MemoryKind,
} from './device-selection.js';
import { PreMulSum } from './pre-mul-sum.js';

/** What the ranks must agree on. */
export interface Request {
  readonly collective: Collective;
  readonly type: ElementType;
  /** The number of elements in a block, or 0 with `counts`. */
  readonly count: number;
  readonly op: Reduction | undefined;
  readonly root: number;
  readonly forced: string | undefined;
  readonly reproducible: boolean;
  /** Where the buffers are, unless all are in host memory. */
  readonly memory: MemoryKind | undefined;
  readonly label: string | undefined;
  /** The blocks' lengths where they differ. With `recvCounts`, those that this rank sends. */
  readonly counts: readonly number[] | undefined;
  readonly recvCounts: readonly number[] | undefined;
  /** A composed call's name and arguments. */
  readonly signature: string | undefined;
}

export type Extras = Partial<Pick<Request, 'counts' | 'recvCounts' | 'signature'>>;

/** A call with blocks up to this long tries to finish before it returns. A longer one overlaps with the program. */
export const SHORT_BYTES = 1024 * 1024;
/**
 * How many times longer a fabric's segments are. A GPU needs much longer messages than a socket to reach its bandwidth.
 */
const FABRIC_SEGMENT_SCALE = 16;
const COMPOSED: Choice = { algorithm: 'compose', reason: 'it is made of other calls' };

function choose(where: string, request: Request, world: World, fabric: Fabric | undefined): Choice {
  const { collective, type, count, op, counts, recvCounts, reproducible, forced, memory } = request;
  const { size, engine } = world;
  // The `two-level` algorithm needs host memory, so other calls are planned as if there were no hosts.
  const hosts = differsFromHost(memory) ? undefined : world.hosts;
  const bytes = blockLength(count, counts, recvCounts) * type.bytes;
  const query = { collective, size, type, op, bytes, uneven: counts !== undefined, reproducible, engine, hosts };
  if (differsFromHost(memory)) return selectOnDevice(where, query, forced, fabric);
  return collective.name === 'compose' ? COMPOSED : select(where, query, forced);
}

function blueprintOf(request: Request, algorithm: string): Blueprint {
  const { collective, type, count, op, root, counts, recvCounts, reproducible } = request;
  const kernel = op?.kind === 'custom' ? undefined : op?.kind;
  const widens = reproducible && type.kind === 'narrow' && kernel !== undefined && !op!.isOrderFree(type);
  const width = op?.width ?? 1;
  return {
    collective: collective.name,
    dtype: type.name,
    count,
    root,
    kernel,
    algorithm,
    width,
    counts,
    recvCounts,
    widens,
  };
}

export class CallPlan extends Runnable implements EnginePlan {
  readonly request: Request;
  readonly op: Reduction | undefined;
  readonly reason: string;
  readonly blocks: EnginePlan['blocks'];
  /** The call is short enough to wait briefly for its peers before it returns a handle. */
  readonly short: boolean;
  /** No buffer and no scalar is outside host memory. */
  readonly onHost: boolean;
  /** The link moves the data from device to device, and with `byLibrary` by one call of the vendor's library. */
  readonly onFabric: boolean;
  readonly byLibrary: boolean;

  constructor(where: string, request: Request, world: World) {
    const { collective, type, count, op, counts, recvCounts, forced, memory } = request;
    const { rank, link } = world;
    const fabric =
      memory === 'own' && op?.kind !== 'custom' ? fabricAmong(link.deviceLink, world.route.members, forced) : undefined;
    const choice = choose(where, request, world, fabric);
    const { descriptor, detail } = state(request, rank);
    super(
      blueprintOf(request, choice.algorithm),
      descriptor,
      detail,
      world,
      fabric === undefined ? 1 : FABRIC_SEGMENT_SCALE,
    );
    this.request = request;
    this.op = op;
    this.reason = choice.reason;
    this.onHost = memory === undefined && !(op instanceof PreMulSum && op.region !== undefined);
    this.onFabric = fabric !== undefined;
    this.byLibrary = choice.algorithm === fabric?.library;
    const longest = (counts === undefined ? count : Math.max(...counts, ...(recvCounts ?? []))) * type.bytes;
    this.short = this.onHost && choice !== COMPOSED && longest <= SHORT_BYTES && op?.kind !== 'custom';
    this.blocks = counts && {
      input: collective.splitsInput ? counts : [counts[rank]],
      output: collective.joinsOutput ? (recvCounts ?? counts) : [counts[rank]],
    };
  }

  describe(): string {
    return describe(this, this.standing.size);
  }
}

interface World extends Standing {
  readonly engine: Engine;
  readonly link: Link;
  readonly route: Route;
}

/** How many plans are kept. A training step repeats the same few dozen calls. */
const CACHED_PLANS = 64;

export class Planner {
  /** The plans, by a hash of the arguments that tell most of a program's calls apart. */
  private readonly recent = new Map<number, CallPlan>();

  constructor(private readonly world: World) {}

  plan(
    collective: Collective,
    type: ElementType,
    count: number,
    op: Reduction | undefined,
    root: number,
    options: Given,
  ): CallPlan {
    const key =
      (Math.imul(count, 0x9e3779b1) + Math.imul(root, 0x85ebca77) + codesOf(collective, type, op)) & 0x3fffffff;
    let plan = this.recent.get(key);
    if (plan === undefined || !fits(plan.request, type, count, op, root, options)) {
      plan = this.planAfresh(collective.name, collective, type, count, op, root, options, {});
      if (this.recent.size === CACHED_PLANS) this.recent.delete(this.recent.keys().next().value!);
      this.recent.set(key, plan);
    }
    return plan;
  }

  planAfresh(
    where: string,
    collective: Collective,
    type: ElementType,
    count: number,
    op: Reduction | undefined,
    root: number,
    options: Given,
    { counts, recvCounts, signature }: Extras,
  ): CallPlan {
    const { reproducible = isReproducibleByDefault(differsFromHost(options.memory), type) } = options;
    if (typeof reproducible !== 'boolean') {
      throw invalid(`${where}: \`reproducible\` must be true or false, but is ${show(reproducible)}.`);
    }
    const label = options.label === undefined ? undefined : checkString(where, 'label', options.label);
    const forced =
      options.algorithm === undefined ? undefined : checkChoice(where, 'algorithm', options.algorithm, ALGORITHM_NAMES);
    if (op !== undefined) checkFit(where, collective, op, type, counts ?? [count]);
    const memory = options.memory as MemoryKind | undefined;
    const rest = { reproducible, memory, label, counts, recvCounts, signature };
    return new CallPlan(where, { collective, type, count, op, root, forced, ...rest }, this.world);
  }
}

function fits(
  request: Request,
  type: ElementType,
  count: number,
  op: Reduction | undefined,
  root: number,
  options: Given,
): boolean {
  const { algorithm, label, reproducible = isReproducibleByDefault(differsFromHost(options.memory), type) } = options;
  return (
    request.count === count &&
    request.type === type &&
    request.op === op &&
    request.root === root &&
    request.forced === algorithm &&
    request.label === label &&
    request.memory === options.memory &&
    request.reproducible === reproducible
  );
}

function checkFit(
  where: string,
  collective: Collective,
  op: Reduction,
  type: ElementType,
  counts: readonly number[],
): void {
  const misfit = op.kind === 'avg' && collective.from !== 'all' ? "'avg' has no scan." : op.misfit(type);
  if (misfit !== undefined) throw invalid(`${where}: \`op\` does not fit: ${misfit}`);
  const broken = counts.find((count) => count % op.width !== 0);
  if (broken !== undefined) {
    throw invalid(`${where}: \`op\` takes records of ${op.width} elements, but \`data\` has a block of ${broken}.`);
  }
}
