/**
 * Tells when the backward pass has finished each variable's gradient. TensorFlow.js has no hook for that.
 *
 * It records the forward pass on a tape, and the backward pass visits the tape's nodes from the last to the first. So a
 * variable's gradient is final once the pass is beyond the variable's first use, however often it is used. There we
 * insert a marker: a node that has the variable as its output, and is therefore handed the variable's gradient.
 */
import { dispose, engine, scalar, tidy, variable, variableGrads } from '@tensorflow/tfjs-core';
import type { NamedTensorMap, Scalar, Tensor, Variable } from '@tensorflow/tfjs-core';

type Tape = NonNullable<ReturnType<typeof engine>['state']['activeTape']>;

/** Gets a variable's position and its gradient, which lasts only for the call. An unused variable has none. */
export type OnGradient = (position: number, gradient: Tensor | undefined) => void;

export const NO_GRADIENT = 'the loss depends on no trainable variable. Use the variables inside its function.';

const PROBE = 'tutti/probe';

/**
 * The backward pass skips nodes that do not lead from a variable to the loss, and it knows nodes by their ids. So one
 * node leads from `probe` to the loss, and the markers share its id. They then need no inputs, and cost no kernel.
 */
function mark(tape: Tape, probe: Variable, loss: Tensor, variables: readonly Variable[], report: OnGradient): Tape {
  const common = { id: engine().state.nextTapeNodeId++, kernelName: PROBE, saved: [] };
  const markers = new Map<number, Tape[number]>();
  variables.forEach((one, position) => {
    const gradient = ([final]: (Tensor | null)[]): Record<string, never> => {
      report(position, one.trainable ? (final ?? undefined) : undefined);
      return {};
    };
    markers.set(one.id, { ...common, inputs: {}, outputs: [one], gradient });
  });
  const marked: Tape = [];
  for (const node of tape) {
    for (const { id } of Object.values(node.inputs)) {
      const marker = markers.get(id);
      if (marker !== undefined) marked.push(marker);
      markers.delete(id);
    }
    marked.push(node);
  }
  // The markers that are left come first in the backward pass, so no bucket waits for a variable that is not used.
  const connection = { ...common, inputs: { probe }, outputs: [loss], gradient: () => ({ probe: () => scalar(0) }) };
  return [...marked, ...markers.values(), connection];
}

/**
 * Does what `variableGrads` does, and calls `report` once for each variable during the backward pass. Unlike
 * `variableGrads`, it accepts a loss that depends on no variable, and leaks nothing if it throws.
 */
export function watchGradients(
  lossOf: () => Scalar,
  variables: readonly Variable[],
  report: OnGradient,
): { value: Scalar; grads: NamedTensorMap } {
  const { state } = engine();
  const probe = tidy(() => variable(scalar(0), true, PROBE));
  function markedLoss(): Scalar {
    const loss = lossOf();
    // `variableGrads` refuses anything but a scalar tensor.
    if (loss?.rank === 0) state.activeTape = mark(state.activeTape, probe, loss, variables, report);
    return loss;
  }
  try {
    return tidy(() => {
      const { value, grads } = variableGrads(markedLoss, [...variables, probe]);
      delete grads[PROBE];
      return { value, grads };
    });
  } catch (error) {
    // TensorFlow.js keeps what it has saved for a backward pass until that pass has ended.
    if (state.gradientDepth === 0) dispose(state.activeTape?.flatMap(({ saved }) => saved ?? []));
    throw error;
  } finally {
    probe.dispose();
  }
}
