/** What `native/addon.cpp` adds to the generated addon. */
import { nativePackage } from './generated/package.js';

/** A C function of one pointer, or of none, whose result is not needed. */
export type NativeCall = readonly [library: string, symbol: string, argument: bigint];

interface Additions {
  readonly getVariable: (name: string) => string | undefined;
  readonly setVariable: (name: string, value: string | undefined) => void;
  /** Returns a function that says whether the calls have returned. */
  readonly callInBackground: (calls: readonly NativeCall[]) => () => boolean;
}

export const native = (): Additions => nativePackage.addon() as unknown as Additions;
