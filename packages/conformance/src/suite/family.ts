import type { Communicator, Handle } from '@tutti/core';

/** What the other ranks are told when a scenario fails on one. */
export const FAILED_HERE = 'the scenario failed here';

const ignore = (): void => {};

/** A communicator and all that are made from it, so that a scenario which fails leaves none for a peer to wait on. */
export class Family {
  private readonly members: Communicator[] = [];

  constructor(first: Communicator) {
    this.adopt(first);
  }

  private adopt(comm: Communicator | null): void {
    if (comm === null) return;
    this.members.push(comm);
    for (const method of ['dup', 'split', 'shrink', 'grow'] as const) {
      const make = comm[method].bind(comm) as (options: unknown) => Handle<Communicator | null>;
      const value = (options: unknown): Handle<Communicator | null> => {
        const handle = make(options);
        handle.then((child) => this.adopt(child), ignore);
        return handle;
      };
      Object.defineProperty(comm, method, { value, configurable: true });
    }
  }

  /** Fails and closes them all. */
  async abandon(): Promise<void> {
    const end = async (comm: Communicator): Promise<void> => {
      comm.abort(FAILED_HERE);
      // One observed handle keeps those that the scenario has left behind from becoming an unhandled rejection.
      await comm.barrier();
    };
    await Promise.all(
      this.members.map((comm) =>
        end(comm)
          .catch(ignore)
          .then(() => comm.close()),
      ),
    );
  }
}
