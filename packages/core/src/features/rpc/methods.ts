/** The functions that peers may call. A peer names one by its index, so no other property can ever be reached. */
import { invalid } from '../../errors.js';
import type { Arguments } from './records.js';

type Method = (...args: unknown[]) => unknown;

/** Called once a method has returned or thrown, and its promise has settled. */
export type Finished = (threw: boolean, outcome: unknown) => void;

export class Methods {
  /** Sorted, so that ranks with the same names number them alike. */
  readonly names: readonly string[];
  /** By index, whether the function is a generator. */
  readonly isGenerator: readonly boolean[];
  private readonly functions: readonly Method[];

  /** Takes the own functions of `owner`, which is their `this`. */
  constructor(
    private readonly owner: object,
    leftOut?: string,
  ) {
    const own = Object.entries(owner).filter(([name, value]) => typeof value === 'function' && name !== leftOut);
    own.sort(([a], [b]) => (a < b ? -1 : 1));
    this.names = own.map(([name]) => name);
    this.functions = own.map(([, value]) => value as Method);
    this.isGenerator = this.functions.map((method) =>
      Object.prototype.toString.call(method).endsWith('GeneratorFunction]'),
    );
  }

  /** `first` goes before the arguments. */
  run(index: number, args: Arguments, finished: Finished, first?: object): void {
    if (!Array.isArray(args)) return finished(true, args);
    let result: unknown;
    try {
      if (!(index < this.functions.length)) throw invalid(`there is no method number ${index}.`);
      result = Reflect.apply(this.functions[index], this.owner, first === undefined ? args : [first, ...args]);
      if (typeof (result as Partial<PromiseLike<unknown>> | undefined)?.then === 'function') {
        return void Promise.resolve(result).then(
          (value) => finished(false, value),
          (thrown: unknown) => finished(true, thrown),
        );
      }
    } catch (thrown) {
      return finished(true, thrown);
    }
    finished(false, result);
  }
}

/** An object with a function for each name, and nothing else. */
export function stubsOf<R>(
  names: readonly string[],
  call: (method: number, args: unknown[]) => R,
): Record<string, Method> {
  const stubs = Object.fromEntries(names.map((name, method) => [name, (...args: unknown[]): R => call(method, args)]));
  return Object.freeze(Object.setPrototypeOf(stubs, null) as typeof stubs);
}
