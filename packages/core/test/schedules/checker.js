// Runs every rank's schedules on symbols, and throws unless sends meet receives, nothing deadlocks, no step touches
// memory that a transfer is using, and each output holds each contribution once, in rank order where that is promised.
//
// A symbol says which input element it came from, and which ranks it has folded. A send completes only once its
// receive is posted, as on a link with no buffering, so a schedule that passes here needs none.
// Every schedule is also played by NCCL's stricter rule, in which the transfers between two waits complete together.

const PARTIAL = -1;

class Rank {
  constructor(rank, schedule, shift, memory) {
    Object.assign(this, { rank, steps: schedule.steps, scratchLength: schedule.scratch, shift, memory });
    this.scratch = new Map();
    this.next = 0;
    this.open = new Set();
    /** For each cell of a transfer that has not been waited for: how many sends read it, or -1 if a receive writes it. */
    this.inFlight = new Map();
  }

  /** Cells are named by numbers. An input and an output that are the same block get the same ones. */
  cells({ region, offset, count }) {
    const { start, length } =
      region === 'scratch' ? { start: -this.scratchLength, length: this.scratchLength } : this.memory[region];
    const first = offset + (region === 'scratch' ? 0 : this.shift);
    if (count > 0 && (first < 0 || first + count > length))
      throw new Error(`rank ${this.rank} goes outside its ${region}`);
    return Array.from({ length: count }, (_, i) => start + first + i);
  }

  get(cell) {
    const symbol = cell < 0 ? this.scratch.get(cell) : this.memory.get(cell);
    if (symbol === undefined) throw new Error(`rank ${this.rank} reads what nothing has written`);
    return symbol;
  }

  set(cell, symbol) {
    (cell < 0 ? this.scratch : this.memory).set(cell, symbol);
  }

  touch(span, writes) {
    const cells = this.cells(span);
    if (writes && span.region === 'input') throw new Error(`rank ${this.rank} writes its input`);
    for (const cell of cells) {
      const use = this.inFlight.get(cell) ?? 0;
      if (use < 0 || (writes && use > 0)) throw new Error(`rank ${this.rank} touches memory that a transfer is using`);
    }
    return cells;
  }

  copy({ from, to }) {
    if (from.count !== to.count) throw new Error(`rank ${this.rank} copies between spans of different lengths`);
    if (this.cells(from)[0] === this.cells(to)[0]) return;
    const symbols = this.touch(from, false).map((cell) => this.get(cell));
    this.touch(to, true).forEach((cell, i) => this.set(cell, symbols[i]));
  }

  fold({ sources, targets, mode }) {
    const [inputs, outputs] = [
      sources.map(([span]) => this.touch(span, false)),
      targets.map((span) => this.touch(span, true)),
    ];
    if ([...inputs, ...outputs].some((cells) => cells.length !== outputs[0].length))
      throw new Error('a fold has operands of different lengths');
    if (outputs.length !== (mode === 'prefixes' ? inputs.length : 1))
      throw new Error('a fold has the wrong number of targets');
    for (let i = 0; i < outputs[0].length; i++) {
      let total;
      inputs.forEach((cells, k) => {
        const symbol = this.get(cells[i]);
        if (symbol.final) throw new Error(`rank ${this.rank} folds a finished result again`);
        if (sources[k][1] !== (symbol.folds > 0 ? PARTIAL : symbol.last))
          throw new Error(`rank ${this.rank} names the wrong owner of an operand`);
        // As the kernels do, a prefix is written once the next source has been read.
        if (mode === 'prefixes' && k > 0) this.set(outputs[k - 1][i], finish(total, mode));
        total = total === undefined ? symbol : combine(total, symbol);
      });
      this.set(outputs.at(-1)[i], finish(total, mode));
    }
  }
}

function combine(left, right) {
  if (left.element !== right.element) throw new Error('a fold mixes different elements');
  if ((left.ranks & right.ranks) !== 0n) throw new Error('a contribution is folded in twice');
  const ordered = left.ordered && right.folds === 0 && right.last === left.last + 1;
  return {
    element: left.element,
    ranks: left.ranks | right.ranks,
    last: right.last,
    ordered,
    folds: Math.max(left.folds, right.folds),
  };
}

const finish = (symbol, mode) => ({ ...symbol, folds: symbol.folds + 1, final: mode !== 'partial' });

/** Runs one schedule on each rank. Returns, for each rank, the ranks that it has heard from, directly or not. */
function run(ranks) {
  const waiting = new Map();
  const heard = ranks.map(({ rank }) => 1n << BigInt(rank));
  const runnable = new Set(ranks);

  function post(self, { kind, peer, span }) {
    if (peer === self.rank || ranks[peer] === undefined) throw new Error(`rank ${self.rank} names ${peer} as a peer`);
    const transfer = { kind, self, cells: self.touch(span, kind === 'recv'), heard: heard[self.rank] };
    for (const cell of transfer.cells) self.inFlight.set(cell, kind === 'recv' ? -1 : 1);
    const key = kind === 'send' ? self.rank * ranks.length + peer : peer * ranks.length + self.rank;
    const queue = waiting.get(key) ?? [];
    if (queue.length === 0 || queue[0].kind === kind) {
      self.open.add(transfer);
      return void waiting.set(key, [...queue, transfer]);
    }
    const other = queue.shift();
    if (queue.length === 0) waiting.delete(key);
    const [send, recv] = kind === 'send' ? [transfer, other] : [other, transfer];
    if (send.cells.length !== recv.cells.length)
      throw new Error(`rank ${send.self.rank} sends another length than rank ${recv.self.rank} receives`);
    send.cells.forEach((cell, i) => recv.self.set(recv.cells[i], send.self.get(cell)));
    recv.self.arrived = (recv.self.arrived ?? 0n) | send.heard;
    other.self.open.delete(other);
    if (other.self.open.size === 0) runnable.add(other.self);
  }

  for (const self of runnable) {
    runnable.delete(self);
    for (; self.next <= self.steps.length; self.next++) {
      const step = self.steps[self.next] ?? { kind: 'wait' };
      if (step.kind === 'send' || step.kind === 'recv') post(self, step);
      else if (step.kind !== 'wait') self[step.kind](step);
      else if (self.open.size > 0) break;
      else {
        self.inFlight.clear();
        heard[self.rank] |= self.arrived ?? 0n;
      }
    }
  }
  const stuck = ranks.filter((self) => self.next <= self.steps.length);
  if (stuck.length > 0)
    throw new Error(`deadlock: ranks ${stuck.map(({ rank }) => rank)} wait for a transfer that nobody meets`);
  return heard;
}

/**
 * NCCL launches the sends and receives between two waits as one group, and a rank's next group starts only when the whole
 * of that one has completed. A group may wait on the host until its peers have launched theirs, and it moves its
 * transfers in an order of its own. So a transfer can count on nothing else in its group: a group completes only
 * together with the groups that hold the other ends of its transfers, and those with theirs in turn.
 */
function runInGroups(ranks) {
  const groups = ranks.map(({ steps }) => {
    const own = [{ partners: [] }];
    for (const step of steps) {
      if (step.kind === 'wait') own.push({ partners: [] });
      else if (step.kind === 'send' || step.kind === 'recv') (own.at(-1).transfers ??= []).push(step);
    }
    return own.filter(({ transfers }) => transfers !== undefined);
  });
  const unmatched = new Map();
  const eachTransfer = (kind, visit) =>
    groups.forEach((own, rank) => {
      for (const group of own)
        for (const step of group.transfers) if (step.kind === kind) visit(group, rank, step.peer);
    });
  eachTransfer('send', (group, from, to) => {
    const key = from * ranks.length + to;
    if (unmatched.get(key)?.push(group) === undefined) unmatched.set(key, [group]);
  });
  eachTransfer('recv', (group, to, from) => {
    const sender = unmatched.get(from * ranks.length + to).shift();
    group.partners.push(sender);
    sender.partners.push(group);
  });

  // A set of groups that complete together is ready once each is the first that its rank has left.
  for (const own of groups) own.forEach((group, i) => (group.next = own[i + 1]));
  for (const first of groups.flat()) {
    if (first.set !== undefined) continue;
    const set = (first.set = { members: [first], ready: 0 });
    for (const { partners } of set.members)
      for (const partner of partners) if (partner.set === undefined) (partner.set = set).members.push(partner);
  }
  const reached = groups.flatMap((own) => own.slice(0, 1));
  for (const { set } of reached) {
    if (++set.ready === set.members.length) for (const { next } of set.members) if (next) reached.push(next);
  }
  const stuck = [...groups.keys()].filter((rank) => groups[rank].some(({ set }) => set.ready < set.members.length));
  if (stuck.length > 0) throw new Error(`deadlock by NCCL's rule: the groups of ranks ${stuck} cannot complete whole`);
}

class Memory {
  written = new Map();

  constructor(rank, input, output) {
    Object.assign(this, { rank, input, output, bit: 1n << BigInt(rank) });
  }

  get(cell) {
    const element = cell - this.input.start;
    const own = element >= 0 && element < this.input.length;
    return (
      this.written.get(cell) ??
      (own ? { element, ranks: this.bit, last: this.rank, ordered: this.rank === 0, folds: 0 } : undefined)
    );
  }

  set(cell, symbol) {
    this.written.set(cell, symbol);
  }
}

const sum = (counts) => counts.reduce((a, b) => a + b, 0);

/**
 * `countOf(from, to)` is the length of the block that `from` has for `to`. `segmentsOf(rank)` gives a rank's `length`
 * schedules, `segmentLength` apart. `order` is what the algorithm claims: onePass, chained or any. One that is `onHostsOnly`
 * never runs on NCCL.
 */
export function check({ collective, size, root, countOf, inPlace, order, segmentsOf, onHostsOnly }) {
  const all = [...Array(size).keys()];
  const splits = ['scatter', 'reduceScatter', 'allToAll'].includes(collective);
  const joins = ['allGather', 'gather', 'allToAll'].includes(collective);
  const reduces = /reduce|scan/i.test(collective);
  const fromRoot = collective === 'broadcast' || collective === 'scatter';
  const receives = (rank) =>
    collective === 'reduce' || collective === 'gather'
      ? rank === root
      : collective === 'broadcast'
        ? rank !== root
        : collective !== 'exclusiveScan' || rank > 0;
  const starts = all.map((from) => {
    let total = 0;
    return all.map((to) => (splits ? (total += countOf(from, to)) - countOf(from, to) : 0));
  });

  const memories = all.map((rank) => {
    const inLength =
      fromRoot && rank !== root ? 0 : splits ? sum(all.map((to) => countOf(rank, to))) : countOf(rank, rank);
    const outLength = !receives(rank) ? 0 : joins ? sum(all.map((from) => countOf(from, rank))) : countOf(root, rank);
    const inStart = inPlace && joins ? sum(all.slice(0, rank).map((from) => countOf(from, rank))) : 0;
    return new Memory(
      rank,
      { start: inStart, length: inLength },
      { start: inPlace ? starts[rank][rank] : inLength, length: outLength },
    );
  });

  const segments = all.map(segmentsOf);
  for (let segment = 0; segment < Math.max(...segments.map(({ length }) => length)); segment++) {
    const scheduleOf = (rank) =>
      segment < segments[rank].length ? segments[rank].schedule(segment) : { steps: [], scratch: 0 };
    const ranks = all.map(
      (rank) => new Rank(rank, scheduleOf(rank), segment * segments[rank].segmentLength, memories[rank]),
    );
    const heard = run(ranks);
    if (!onHostsOnly) runInGroups(ranks);
    if (collective === 'barrier' && heard.some((ranks) => ranks !== (1n << BigInt(size)) - 1n))
      throw new Error('a rank leaves the barrier early');
  }

  for (const rank of all.filter(receives)) {
    let cell = memories[rank].output.start;
    const folded = (1n << BigInt({ scan: rank + 1, exclusiveScan: rank }[collective] ?? size)) - 1n;
    for (const from of joins ? all : [root]) {
      for (let i = 0; i < countOf(from, rank); i++) {
        const symbol = memories[rank].get(cell++);
        const where = `rank ${rank}'s output`;
        if (symbol?.element !== starts[from][rank] + i) throw new Error(`${where} holds the wrong element`);
        if (symbol.ranks !== (reduces ? folded : memories[from].bit))
          throw new Error(`${where} has the wrong contributions`);
        if (reduces ? !symbol.final : symbol.folds > 0) throw new Error(`${where} is not a finished result`);
        if (reduces && order !== 'any' && !symbol.ordered) throw new Error(`${where} is not in rank order`);
        if (reduces && order === 'onePass' && symbol.folds > 1) throw new Error(`${where} is rounded more than once`);
      }
    }
  }
}
