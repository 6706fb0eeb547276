/** Gives an error the stack of the user's call. Its own stack shows only where the failure was found, often a timer. */
import type { TuttiError } from '../errors.js';

/** V8 keeps ten frames by default, and Tutti's own come first. */
const OWN_FRAMES = 10;
const HINT = '    (With TUTTI_CALL_STACKS=1, this stack shows the call that was waiting.)';

const limits = Error as { stackTraceLimit?: number };

export function captureCallSite(): Error {
  const limit = limits.stackTraceLimit;
  // The limit cannot be set where the intrinsics are frozen.
  const isRaised = limit !== undefined && Reflect.set(limits, 'stackTraceLimit', limit + OWN_FRAMES);
  const site = new Error();
  if (isRaised) limits.stackTraceLimit = limit;
  return site;
}

/** Whether a line of a stack is a frame of the user's program, and not of Tutti or Node. */
export const isUsersFrame = (line: string): boolean =>
  /:\d+:\d+\)?$/.test(line) &&
  !/[ (]node:|[\\/](@tutti|packages)[\\/](core|wasm-cpu|shm|ucx|native-cuda|cli)[\\/](dist|src)[\\/]/.test(line);

/**
 * Replaces an error's stack with that of `site`, from the user's line on. With no `site`, adds a hint on how to get
 * one.
 */
export function locate(error: TuttiError, site: Error | undefined): void {
  const frames = site?.stack?.split('\n').filter((line) => line !== 'Error');
  error.stack =
    frames === undefined
      ? `${error.stack}\n${HINT}`
      : [`${error.name}: ${error.message}`, ...frames.slice(Math.max(0, frames.findIndex(isUsersFrame)))].join('\n');
}
