/** What scenarios are, and the small things that many of them need. */
import type { AlgorithmName, Communicator } from '@tutti/core';

/** Every rank runs it at once, on a communicator of its own, which it may fail or close. */
export type Scenario = (comm: Communicator) => Promise<void>;
/** Scenarios by name. */
export type Scenarios = Record<string, Scenario>;

type Member = Pick<Communicator, 'rank' | 'size'>;

export const range = (length: number): number[] => [...Array(length).keys()];
export const ranksOf = ({ size }: Member): number[] => range(size);
export const repeated = <T>(length: number, value: T): T[] => Array<T>(length).fill(value);

/** A rank's neighbours in a ring of all ranks. */
export const ring = ({ rank, size }: Member): { to: number; from: number } => ({
  to: (rank + 1) % size,
  from: (rank + size - 1) % size,
});

export const sharesHeap = (comm: Communicator): boolean =>
  comm.explain('allReduce', { dtype: 'f32', count: 2 ** 20 }).algorithm === 'shared-heap';

/** For a scenario that needs every rank to fold in rank order. Past 16 ranks, the selection may take a tree instead. */
export const foldingEverywhere = ({ size }: Member): { algorithm?: AlgorithmName } =>
  size > 16 ? { algorithm: 'direct' } : {};

/** An argument that the types forbid, passed on purpose to see it refused at run time. */
export const illTyped = (value: unknown): never => value as never;
