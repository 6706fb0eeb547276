/** The functions that peers may call. A peer names one by its index, so no other property can ever be reached. */
import { invalid } from '../../errors.js';
import { packThrown } from '../../data/objects/thrown.js';
import { arePlain, encode, Kind, type Arguments, type Encoding, type Outbox } from './records.js';

type Method = (...args: unknown[]) => unknown;

/** Called once a method has returned or thrown, and its promise has settled. */
export type Finished = (threw: boolean, outcome: unknown) => void;

export class Methods {
  /** Sorted, so that ranks with the same names number them alike. */
  readonly names: readonly string[];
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

/** A result that cannot be cloned counts as a throw. Returns whether the answer is one. */
export function answer(
  outbox: Outbox,
  id: number,
  method: number,
  threw: boolean,
  outcome: unknown,
  encoding?: Encoding,
): boolean {
  const [kind, values] = threw ? [Kind.Thrown, [packThrown(outcome)]] : [Kind.Value, [outcome]];
  let payload;
  try {
    payload = arePlain(values) ? values : encode('the result', kind, id, method, values, encoding);
  } catch (thrown) {
    return answer(outbox, id, method, true, thrown);
  }
  outbox.add(kind, id, method, payload);
  return threw;
}

/** An object with a function for each name, and nothing else. */
export function stubsOf<R>(
  names: readonly string[],
  call: (method: number, args: unknown[]) => R,
): Record<string, Method> {
  const stubs = Object.fromEntries(names.map((name, method) => [name, (...args: unknown[]): R => call(method, args)]));
  return Object.freeze(Object.setPrototypeOf(stubs, null) as typeof stubs);
}
