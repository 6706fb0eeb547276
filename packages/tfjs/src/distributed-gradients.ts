import { engine, keep, scalar, tidy } from '@tensorflow/tfjs-core';
import type { NamedTensorMap, Scalar, Variable } from '@tensorflow/tfjs-core';
import type { Collectives, Handle } from '@tutti/core';
import { checkCount, layOut } from './averaging.js';
import { digestOfText } from './digest.js';
import { checkPeers, textOf } from './failures.js';
import { NO_GRADIENT, watchGradients } from './overlap/backward.js';
import { planFor } from './overlap/bucket-plan.js';
import { callInOrder } from './overlap/call-order.js';
import { Exchange } from './overlap/exchange.js';
import { giveBack, read, tensorOf } from './overlap/host-memory.js';
import { checkCall, checkVariable, describe, entriesOf, invalid, labelled } from './tensors.js';
import type { Entry, SharedOptions, Weight } from './tensors.js';

const NAME = 'distributedGradients';

/** What a rank says once it has sent its buckets. */
interface Report {
  readonly loss: number;
  readonly made: readonly number[];
  readonly failure: string | undefined;
}

/** A list that is given is matched across ranks by position. Otherwise the names are all that the ranks have in common. */
function entriesFor(given: readonly Weight[] | null | undefined): Entry<Variable>[] {
  if (given === undefined || given === null) {
    const all = Object.entries(engine().registeredVariables).filter(([, one]) => one.trainable);
    return entriesOf(NAME, 'variables', Object.fromEntries(all)) as Entry<Variable>[];
  }
  if (!Array.isArray(given)) throw invalid(`${NAME}: \`variables\` must be an Array, such as model.trainableWeights.`);
  const entries = entriesOf(NAME, 'variables', given).map((entry) => checkVariable(NAME, entry));
  const seen = new Set<Variable>();
  return entries.filter(({ value }) => !seen.has(value) && seen.add(value));
}

/** The variables as a label, which the ranks compare with each bucket. It is short, since each bucket hashes it. */
function summaryOf(described: string, count: number, bucketBytes: number | undefined): string {
  const buckets = bucketBytes === undefined ? '' : ` by bucketBytes ${bucketBytes}`;
  return `${count} variables${buckets}: ${described.slice(0, 100)}, digest ${digestOfText(described)}`;
}

/**
 * Does what `tf.variableGrads` does, and averages the loss and the gradients over the ranks. The gradients travel in
 * buckets, each of which starts as soon as the backward pass has made it. It resolves to new tensors, with the same bits
 * on every rank, which the caller must dispose.
 *
 * `loss` runs before the call returns. If it throws, the call rejects with that error, and on the other ranks with
 * `ERR_REMOTE`. A variable that the loss does not use on some ranks counts as zeros there.
 */
export function distributedGradients(
  comm: Collectives,
  loss: () => Scalar,
  variables?: readonly Weight[],
  options: SharedOptions & { bucketBytes?: number } = {},
): Handle<{ value: Scalar; grads: NamedTensorMap }> {
  const shared = checkCall(NAME, comm, options, ['bucketBytes']);
  const { bucketBytes } = options;
  checkCount(NAME, 'bucketBytes', bucketBytes);
  if (typeof loss !== 'function') throw invalid(`${NAME}: \`loss\` must be a function that returns a scalar.`);
  const listed = entriesFor(variables);
  const entries = listed.filter(({ value }) => value.trainable);
  if (entries.length === 0) throw invalid(`${NAME}: none of the ${listed.length} variables is trainable.`);
  const trained = entries.map(({ value }) => value);
  // The result has the order of `variableGrads`, because optimizers such as Adam find each variable's moments by it.
  const ordered = variables ? trained : Object.values(engine().registeredVariables).filter((one) => one.trainable);
  const frozen = listed.filter(({ value }) => !value.trainable);

  const described = describe(entries);
  const sending = labelled(NAME, shared, summaryOf(described, entries.length, bucketBytes));
  const spans = layOut(trained.map(({ shape }) => shape));
  const plan = planFor(comm, described, spans, [...spans.keys()], bucketBytes);
  // A pending call may already have changed the plan on another rank. This one then cannot know its buckets yet.
  const teacher = plan.isFinal ? undefined : plan.learning;
  const exchange = new Exchange(comm, plan, sending, teacher === undefined);

  const own = Float32Array.of(NaN);
  let reading: Promise<void> | undefined;
  try {
    tidy(() => {
      const { value } = watchGradients(loss, trained, (position, gradient) => exchange.add(position, gradient));
      reading = read(value, (values) => own.set(values))?.catch(exchange.fail);
    });
  } catch (error) {
    exchange.fail(error);
  }
  exchange.close();

  function report(): Handle<Report[]> {
    if (teacher !== undefined) exchange.sendAll();
    const { made, failure } = exchange;
    return comm.allGatherObject<Report>({ loss: own[0], made, failure: failure && textOf(failure.error) }, sending);
  }

  function conclude(reports: Report[]): { value: Scalar; grads: NamedTensorMap } {
    if (plan.learning === handle) plan.learning = undefined;
    if (exchange.failure !== undefined) throw exchange.failure.error;
    checkPeers(
      NAME,
      reports.map(({ failure }) => failure),
    );
    plan.learn(reports.map(({ made }) => made));
    const used = new Map(reports.flatMap(({ made }) => made.map((i) => [trained[i], spans[i]] as const)));
    if (used.size === 0) throw invalid(`${NAME}: ${NO_GRADIENT}`);
    // The results get `keep`, because `waitSync` may be called inside a `tidy`.
    const averages = ordered.flatMap((one) => {
      const span = used.get(one);
      return span ? [[one.name, keep(tensorOf(exchange.values.subarray(span.start, span.end), one.shape))]] : [];
    });
    giveBack(exchange.values);
    return {
      value: keep(scalar(reports.reduce((sum, one) => sum + one.loss, 0) / reports.length)),
      grads: Object.fromEntries([...averages, ...frozen.map(({ value }) => [value.name, null])]) as NamedTensorMap,
    };
  }

  const waits = [teacher, reading, ...exchange.reads.values()].filter((one) => one !== undefined);
  const handle = callInOrder(comm, waits.length > 0 ? Promise.allSettled(waits) : undefined, report, conclude);
  if (!plan.isFinal) plan.learning = handle;
  return handle;
}
