/** The gradients of one training call, from each batch's backward pass to the optimizer. */
import { Optimizer, tidy, type Scalar, type Tensor, type Variable } from '@tensorflow/tfjs-core';
import type { Collectives } from '@tutti/core';
import { averageStretches, uncompressedOf } from '../compressed.js';
import type { Trainer } from '../layers-model.js';
import { NO_GRADIENT, watchGradients } from '../overlap/backward.js';
import { planFor, type BucketPlan } from '../overlap/bucket-plan.js';
import { copy, Exchange } from '../overlap/exchange.js';
import { giveBack, tensorOf } from '../overlap/host-memory.js';
import type { Accumulation } from '../state/accumulation.js';
import { invalid, type Named } from '../tensors.js';
import { addScaled, scale, sumOfSquares } from './arithmetic.js';
import { shadow } from './shadow.js';
import type { UpdateSettings } from './update-settings.js';

/** What a rank says of its gradients at a step. */
export interface GradientReport {
  /** Its examples since the last update. */
  readonly examples: number;
  /** The positions of the weights that have had a gradient since then, with the newest batch's order first. */
  readonly made: readonly number[];
}

/** What the ranks have agreed on for one step. */
interface Step {
  /** Whether it ends with an update, and does not only accumulate. */
  readonly isLast: boolean;
  /** How many examples have the weight 1. A batch's gradient is a mean, so it is weighted by its examples. */
  readonly unit: number;
  exchange?: Exchange;
}

/** An optimizer that makes its gradients in a way of its own may change them after the backward pass. */
const isOrdinary = (optimizer: Optimizer): boolean =>
  optimizer.minimize === Optimizer.prototype.minimize &&
  optimizer.computeGradients === Optimizer.prototype.computeGradients;

export class Updates {
  private readonly plan: BucketPlan;
  /** By the weights' names. TensorFlow.js lists a weight twice if two nested models share it. */
  private readonly positions = new Map<string, number[]>();
  /** Set from when the ranks have agreed to make a step. Each must then send that step's buckets, whatever happens. */
  private step: Step | undefined = undefined;
  private examples = 0;

  constructor(
    private readonly method: string,
    private readonly comm: Collectives,
    private readonly trainer: Trainer,
    private readonly settings: UpdateSettings,
    private readonly accumulation: Accumulation,
  ) {
    const { variables, spans, stretches, options } = settings;
    this.plan = planFor(comm, 'distribute', spans, uncompressedOf(spans, stretches), options.bucketBytes);
    variables.forEach(({ name }, i) => this.positions.set(name, [...(this.positions.get(name) ?? []), i]));
  }

  /**
   * Every rank calls this at the same point, with the same arguments. `flushes` makes an update of a step that would only
   * accumulate. The buckets leave before the ranks know each other's examples, so `batchSize` is what they expect to
   * have. Where all do, the weights are 1, which saves two passes over the gradients.
   */
  open(batchSize: number, flushes = false): void {
    const { batches } = this.accumulation;
    const isLast = flushes || batches + 1 >= (this.settings.options.accumulate ?? 1);
    this.step = { isLast, unit: isLast && batches === 0 && batchSize >= 1 ? batchSize : 1 };
    this.examples = 0;
  }

  private get exchange(): Exchange {
    const { variables, options } = this.settings;
    const { label, signal, timeoutMs } = options;
    const step = this.step!;
    step.exchange ??= new Exchange(
      this.comm,
      this.plan,
      { label, signal, timeoutMs },
      step.isLast,
      (target, gradient, position) => {
        const earlier = this.accumulation.sums.get(variables[position]);
        const weight = this.examples / step.unit;
        copy(target, earlier ?? gradient);
        if (gradient === undefined) return;
        if (earlier === undefined) scale(target, weight);
        else addScaled(target, gradient as Float32Array, weight);
      },
    );
    return step.exchange;
  }

  /** Runs TensorFlow.js's step, which cannot wait, and takes its gradients in place of the optimizer. */
  differentiate<T>(examples: number, train: () => T): T {
    const { exchange, positions } = this;
    const { optimizer } = this.trainer;
    this.examples = examples;
    const add = (name: string, gradient: Tensor | null | undefined): void => {
      for (const position of positions.get(name) ?? []) exchange.add(position, gradient ?? undefined);
    };
    const undo = shadow(optimizer, {
      ...(isOrdinary(optimizer) && {
        computeGradients: (loss: () => Scalar, variables: Variable[]) =>
          watchGradients(loss, variables, (i, gradient) => add(variables[i].name, gradient)),
      }),
      applyGradients: (given: Named<Tensor | null | undefined>[]) => given.forEach((one) => add(one.name, one.tensor)),
    });
    try {
      return train();
    } finally {
      undo();
    }
  }

  /** Waits for the step's buckets, and resolves to what this rank must tell the others. */
  async send(): Promise<GradientReport> {
    const { exchange, accumulation } = this;
    exchange.close();
    await exchange.settle();
    if (exchange.failure !== undefined) throw exchange.failure.error;
    if (this.examples > 0 && exchange.made.length === 0) throw invalid(`${this.method}: ${NO_GRADIENT}`);
    const earlier = this.settings.variables.flatMap((one, i) => (accumulation.sums.has(one) ? [i] : []));
    return { examples: accumulation.examples + this.examples, made: [...new Set([...exchange.made, ...earlier])] };
  }

  /** Gives up the step, if one is open. What earlier steps have accumulated stays. */
  async abandon(): Promise<void> {
    if (this.step === undefined) return;
    const { exchange } = this;
    this.step = undefined;
    exchange.close();
    await exchange.settle();
  }

  /** Ends a step that has gone well on every rank. */
  async conclude(reports: readonly GradientReport[]): Promise<void> {
    const { accumulation } = this;
    const { values } = this.exchange;
    const { isLast, unit } = this.step!;
    this.step = undefined;
    this.plan.learn(reports.map(({ made }) => made));
    const examples = reports.reduce((sum, report) => sum + report.examples, 0);
    // Compression may fail, and the earlier batches must then still be there.
    if (isLast && examples > 0) await this.average(values, examples / unit);
    if (accumulation.storage !== undefined) giveBack(accumulation.storage);
    if (!isLast) return this.accumulate(values, reports[this.comm.rank]);
    accumulation.clear();
    if (examples > 0) this.apply(values, new Set(reports.flatMap(({ made }) => made)));
    giveBack(values);
  }

  private accumulate(values: Float32Array, { examples, made }: GradientReport): void {
    const { accumulation } = this;
    const { variables, spans } = this.settings;
    accumulation.batches++;
    accumulation.examples = examples;
    accumulation.sums = new Map(made.map((i) => [variables[i], values.subarray(spans[i].start, spans[i].end)]));
    accumulation.storage = values;
  }

  private apply(values: Float32Array, made: ReadonlySet<number>): void {
    const { variables, spans } = this.settings;
    // A weight may have been frozen since it had a gradient.
    const gradients = spans.map(({ start, end }, i) =>
      made.has(i) && variables[i].trainable ? values.subarray(start, end) : undefined,
    );
    this.clip(gradients);
    tidy(() => {
      const averages = variables.map(({ name, shape }, i) => ({
        name,
        tensor: gradients[i] === undefined ? null : tensorOf(gradients[i], shape),
      }));
      this.trainer.optimizer.applyGradients(averages as Parameters<Optimizer['applyGradients']>[0]);
    });
  }

  /** Turns weighted sums into their mean. The buckets are averages over the ranks by now, and the rest is not. */
  private async average(values: Float32Array, totalWeight: number): Promise<void> {
    const { averaging, stretches } = this.settings;
    scale(values, this.comm.size / totalWeight);
    if (stretches.length > 0) await averaging.compose(this.comm, (inner) => averageStretches(inner, stretches, values));
  }

  /** Every rank has the same bits, and adds them in the same order, so the norm needs no collective. */
  private clip(gradients: readonly (Float32Array | undefined)[]): void {
    const { options, variables } = this.settings;
    if (options.clipNorm === undefined) return;
    const squares = gradients.map((gradient) => (gradient === undefined ? 0 : sumOfSquares(gradient)));
    const odd = squares.findIndex((sum) => !Number.isFinite(sum));
    if (odd >= 0)
      throw invalid(
        `${this.method}: the gradient of ${variables[odd].name} has a NaN or an infinity, so \`clipNorm\` cannot ` +
          'scale it. This update was not made. Check the data, the loss and the learning rate.',
      );
    const norm = Math.sqrt(squares.reduce((a, b) => a + b, 0));
    if (norm <= options.clipNorm) return;
    for (const gradient of gradients) if (gradient !== undefined) scale(gradient, options.clipNorm / norm);
  }
}
