/** Everything that follows from a call's arguments apart from its buffers, worked out once and reused. */
import type { Collective, CollectiveName, Engine } from '../backend/engine.js';
import type { CountedPlan } from '../backend/internal.js';
import type { Link, Route } from '../backend/link.js';
import { checkChoice, checkString, type Given } from '../checks.js';
import type { ElementType } from '../data/dtypes.js';
import { invalid } from '../errors.js';
import type { KernelOp, Reduction } from '../ops/reduction.js';
import { ALGORITHM_NAMES, ALGORITHMS } from '../schedules/algorithms/index.js';
import { twoLevel, type Load } from '../schedules/algorithms/two-level.js';
import type { Hosts } from '../schedules/hosts.js';
import { Segments, windowOf } from '../schedules/segments.js';
import { select, type Choice } from '../schedules/selection.js';
import { show } from '../wording.js';
import { readersOf, sourcesOf } from './collectives.js';
import { codesOf, describe, state } from './descriptor.js';
import { fabricAmong, selectOnDevice, type MemoryKind } from './device-selection.js';
import { PreMulSum } from './pre-mul-sum.js';

/** What the ranks must agree on. */
export interface Request {
  readonly collective: Collective;
  readonly type: ElementType;
  /** Elements to a block, or 0 with `counts`. */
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
/** A GPU needs much longer messages than a socket to reach its bandwidth. */
const FABRIC_WINDOWS = 16;
const COMPOSED: Choice = { algorithm: 'compose', reason: 'it is made of other calls' };

export class CallPlan implements CountedPlan {
  readonly collective: Collective;
  readonly type: ElementType;
  readonly count: number;
  readonly root: number;
  readonly op: Reduction | undefined;
  readonly kernel: KernelOp | undefined;
  readonly algorithm: string;
  readonly reason: string;
  readonly firstSource: number;
  readonly endSource: number;
  readonly descriptor: Int32Array;
  readonly detail: Uint8Array;
  readonly balanced: boolean;
  readonly blocks: CountedPlan['blocks'];
  /** The call is short enough to wait briefly for its peers before it returns a handle. */
  readonly short: boolean;
  /** No buffer and no scalar is outside host memory. */
  readonly onHost: boolean;
  /** The link moves the data from device to device, and with `byLibrary` by one call of the vendor's library. */
  readonly onFabric: boolean;
  readonly byLibrary: boolean;
  /** The bytes that peers take from this rank, and it from them, where an engine moves the data. */
  readonly bytesOut: number;
  readonly bytesIn: number;
  private cut: Segments | undefined;

  constructor(
    where: string,
    readonly request: Request,
    private readonly world: World,
  ) {
    const { collective, type, count, op, root, counts, recvCounts, reproducible, forced, memory } = request;
    const { rank, size, engine, link } = world;
    // Two levels are for host memory.
    const hosts = memory === undefined ? world.hosts : undefined;
    // Only the two ends know an allToAll's counts, so the choice must not depend on them.
    const bytes = (counts === undefined || recvCounts !== undefined ? count : Math.max(...counts)) * type.bytes;
    const query = { collective, size, type, op, bytes, uneven: counts !== undefined, reproducible, engine, hosts };
    const fabric =
      memory === 'own' && op?.kind !== 'custom' ? fabricAmong(link.deviceLink, world.route.members, forced) : undefined;
    let choice = COMPOSED;
    if (memory !== undefined) choice = selectOnDevice(where, query, forced, fabric);
    else if (collective.name !== 'compose') choice = select(where, query, forced);
    const statement = state(request, rank);
    this.collective = collective;
    this.type = type;
    this.count = count;
    this.root = root;
    this.op = op;
    this.kernel = op?.kind === 'custom' ? undefined : op?.kind;
    this.algorithm = choice.algorithm;
    this.reason = choice.reason;
    [this.firstSource, this.endSource] = sourcesOf(collective, rank, size, root);
    this.descriptor = statement.descriptor;
    this.detail = statement.detail;
    this.balanced = recvCounts !== undefined;
    this.onHost = memory === undefined && !(op instanceof PreMulSum && op.region !== undefined);
    this.onFabric = fabric !== undefined;
    this.byLibrary = choice.algorithm === fabric?.library;
    const longest = recvCounts === undefined ? bytes : Math.max(...counts!, ...recvCounts) * type.bytes;
    this.short = this.onHost && choice !== COMPOSED && longest <= SHORT_BYTES && op?.kind !== 'custom';
    this.blocks = counts && {
      input: collective.splitsInput ? counts : [counts[rank]],
      output: collective.joinsOutput ? (recvCounts ?? counts) : [counts[rank]],
    };
    const ownSource = this.firstSource <= rank && rank < this.endSource ? 1 : 0;
    this.bytesIn = bytes * (this.endSource - this.firstSource - ownSource);
    this.bytesOut = bytes * readersOf(collective, rank, size, root);
  }

  describe(): string {
    return describe(this, this.world.size);
  }

  segments(): Segments {
    if (this.cut !== undefined) return this.cut;
    const { collective, type, count, op, root, counts, recvCounts } = this.request;
    const width = op?.width ?? 1;
    const [inputCounts, outputCounts] = [counts, recvCounts ?? counts].map((list) => list?.map((one) => one / width));
    const { rank, size } = this.world;
    const layout = { collective, rank, size, root, count: count / width, inputCounts, outputCounts };
    const algorithm = ALGORITHMS.get(this.algorithm) ?? twoLevel(this.world.hosts!, this.load());
    const window = windowOf(algorithm, layout, type.bytes * width) * (this.onFabric ? FABRIC_WINDOWS : 1);
    return (this.cut = new Segments(algorithm, layout, window));
  }

  private load(): Load {
    const { collective, type, count, op, reproducible } = this.request;
    return {
      collective: collective.name as CollectiveName,
      bytes: count * type.bytes,
      recordBytes: type.bytes * (op?.width ?? 1),
      widens: reproducible && type.kind === 'narrow' && this.kernel !== undefined && !op!.isOrderFree(type),
    };
  }
}

interface World {
  readonly rank: number;
  readonly size: number;
  readonly engine: Engine;
  readonly link: Link;
  readonly route: Route;
  readonly hosts: Hosts | undefined;
}

/** How many plans are kept. A training step repeats the same few dozen calls. */
const CACHED_PLANS = 64;

export class Planner {
  /** By a hash of what tells most of a program's calls apart. */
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
    const { reproducible = true } = options;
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
  const { algorithm, label, reproducible = true } = options;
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
