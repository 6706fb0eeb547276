import type { Tensor } from '@tensorflow/tfjs-core';
import type { Collectives, Handle } from '@tutti/core';
import { AVERAGE_OPTIONS } from '../averaging.js';
import { isModel, trainerOf, type BatchFunction, type Model, type Trainer } from '../layers-model.js';
import { Accumulation, accumulations } from '../state/accumulation.js';
import { shareState } from '../state/broadcast-state.js';
import { checkCall, invalid, isLive, isPlainObject } from '../tensors.js';
import { Lockstep } from './lockstep.js';
import { Loop } from './loop.js';
import { Replica } from './replica.js';
import { shadow } from './shadow.js';
import { UpdateSettings, type DistributeOptions } from './update-settings.js';
import { validationOfDataset, validationOfFit, type DatasetValidation } from './validation.js';

const NAME = 'distribute';

interface FitArgs extends DatasetValidation {
  readonly epochs?: number;
  readonly initialEpoch?: number;
  readonly callbacks?: unknown;
}

interface Methods {
  fit(xs: unknown, ys: unknown, args?: FitArgs): Promise<unknown>;
  fitDataset(dataset: unknown, args: FitArgs): Promise<unknown>;
  trainOnBatch(xs: unknown, ys: unknown): Promise<number | number[]>;
}

/** The newest call of `distribute` on a model. */
interface Binding {
  readonly comm: Collectives;
  readonly options: DistributeOptions;
  readonly ready: Promise<void>;
}

/** Replaces a model's training methods with collective ones, for the rest of the model's life. */
class Distribution {
  isTraining = false;
  private readonly plain: Methods;
  private readonly replica: Replica;

  constructor(
    private readonly model: Model,
    public binding: Binding,
  ) {
    this.replica = new Replica(model);
    accumulations.set(model, new Accumulation());
    const methods = model as unknown as Methods;
    const plain = {
      fit: methods.fit.bind(model),
      fitDataset: methods.fitDataset.bind(model),
      trainOnBatch: methods.trainOnBatch.bind(model),
    };
    this.plain = plain;
    shadow(model, {
      fit: (xs, ys, args) => this.fit('fit', args, (changed) => plain.fit(xs, ys, changed)),
      fitDataset: (dataset, args) => this.fit('fitDataset', args, (changed) => plain.fitDataset(dataset, changed)),
      trainOnBatch: (xs, ys) => this.trainOnBatch(xs, ys),
    } satisfies Methods);
  }

  /** Runs one training call. If it fails here, the other ranks are told, and the error is rethrown as it is. */
  private async train<T>(
    method: string,
    call: string,
    batchSize: number | undefined,
    body: (trainer: Trainer, lockstep: Lockstep) => Promise<T>,
  ): Promise<T> {
    if (this.isTraining) throw invalid(`${method}: the model is already training. Await that call first.`);
    const trainer = trainerOf(this.model);
    if (trainer === undefined) throw invalid(`${method}: the model has changed. Compile it again.`);
    const { comm, options, ready } = this.binding;
    const lockstep = new Lockstep(method, comm, trainer, this.replica, options);
    this.isTraining = true;
    try {
      await ready;
      await lockstep.begin(this.model, call, batchSize);
      const result = await body(trainer, lockstep);
      await lockstep.syncPoints.exchange(`at the end of ${method}`, null);
      return result;
    } catch (error) {
      await lockstep.leave(error);
      throw error;
    } finally {
      this.isTraining = false;
    }
  }

  private fit(method: string, args: FitArgs | undefined, run: (args: FitArgs) => Promise<unknown>): Promise<unknown> {
    const call = `${method} from epoch ${args?.initialEpoch ?? 0} up to ${args?.epochs ?? 1}`;
    return this.train(method, call, undefined, async (trainer, lockstep) => {
      const loop = new Loop(trainer, lockstep, args?.callbacks);
      const train = trainer.makeTrainFunction();
      const fitLoop = trainer.fitLoop.bind(trainer);
      const undo = shadow(trainer, {
        makeTrainFunction: (): BatchFunction => (data) => loop.step(train, data),
        fitLoop(...given: unknown[]) {
          // Arguments 7 and 8 are the validation's function and data. The loop gets no function, so that it does not
          // validate by itself.
          const [, , , batchSize, , , , test, data] = given;
          loop.batchSize = batchSize as number;
          if (test)
            loop.validation = validationOfFit(trainer, test as BatchFunction, data as Tensor[], batchSize as number);
          return fitLoop(...given.with(7, null));
        },
        get stopTraining(): boolean {
          return loop.wantsToStop || loop.isOver;
        },
        set stopTraining(stop: boolean) {
          loop.wantsToStop = Boolean(stop);
        },
      });
      try {
        if (method === 'fitDataset') loop.validation = validationOfDataset(trainer, args ?? {});
        const history = await run({
          ...args,
          ...(loop.validation && { validationData: null }),
          callbacks: loop.callback(),
        });
        if (loop.failure === undefined) return history;
      } catch (error) {
        loop.failure ??= { error };
      } finally {
        undo();
      }
      trainer.stopTraining_ = false;
      throw loop.failure.error;
    });
  }

  private trainOnBatch(xs: unknown, ys: unknown): Promise<number | number[]> {
    // This is only an expectation. TensorFlow.js checks the data later.
    const first: unknown = isPlainObject(xs) ? Object.values(xs)[0] : [xs].flat()[0];
    const batchSize = (isLive(first) && first.shape[0]) || 0;
    return this.train('trainOnBatch', 'trainOnBatch', batchSize, async (trainer, lockstep) => {
      const train = trainer.makeTrainFunction();
      const undo = shadow(trainer, {
        makeTrainFunction: (): BatchFunction => (data) => lockstep.differentiate(train, data),
      });
      const own = [await this.plain.trainOnBatch(xs, ys).finally(undo)].flat();
      const { values } = await lockstep.update(own);
      await lockstep.reconcile();
      const means = own.map((_, i) => Math.fround(values[i]));
      return means.length === 1 ? means[0] : means;
    });
  }
}

const distributions = new WeakMap<Model, Distribution>();

/**
 * Gives a compiled model rank 0's weights and optimizer state, and makes its `fit`, `fitDataset` and `trainOnBatch`
 * collective: each rank passes its own data, and each step applies the gradient of all the ranks' batches together.
 * Call it again to go on with another communicator.
 */
export function distribute(comm: Collectives, model: Model, options: DistributeOptions = {}): Handle<void> {
  const shared = checkCall(NAME, comm, options, [...AVERAGE_OPTIONS, 'accumulate', 'clipNorm']);
  if (!isModel(model)) throw invalid(`${NAME}: \`model\` must be a LayersModel, such as tf.sequential() gives.`);
  const trainer = trainerOf(model);
  if (trainer === undefined) throw invalid(`${NAME}: \`model\` must be compiled first.`);
  const distribution = distributions.get(model);
  if (trainer.isTraining || distribution?.isTraining)
    throw invalid(`${NAME}: the model is training. Await that call first.`);
  const { facts } = new UpdateSettings(NAME, trainer, options);
  const ready = shareState(NAME, comm, { model }, 0, shared, facts);
  // The methods are replaced at once, so that a `fit` that follows without an `await` does not train alone.
  const binding = { comm, options: { ...options }, ready };
  if (distribution === undefined) distributions.set(model, new Distribution(model, binding));
  else distribution.binding = binding;
  return ready;
}
