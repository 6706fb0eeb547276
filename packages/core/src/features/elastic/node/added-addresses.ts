/**
 * Where a job's added ranks listen, kept in the user's folder for a replacement that is started by hand or by a service
 * manager. Such a process cannot tell whether it replaces a rank or begins a new run. It may start the job once every one of
 * those hosts has answered that nobody listens there any more.
 */
import { createHash } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { privateFolder } from '../../../node/private-folder.js';
import { nameOfRendezvous, type Rendezvous } from '../../../transport/node/address.js';
import { publish, readIfThere } from '../../../membership/node/shared-files.js';

export class AddedAddresses {
  private constructor(readonly path: string) {}

  /** Returns nothing where the user has no folder to write in, as in a container with a read-only root. */
  static of(key: string, rank: number, [first]: readonly Rendezvous[]): AddedAddresses | undefined {
    if (first === undefined) return undefined;
    const name = createHash('sha256')
      .update(`${nameOfRendezvous(first)} ${key} ${rank}`)
      .digest('hex')
      .slice(0, 32);
    try {
      return new AddedAddresses(join(privateFolder(), `${name}.added`));
    } catch {
      return undefined;
    }
  }

  read(): string[] {
    return readIfThere(this.path)?.match(/.+/g) ?? [];
  }

  write(addresses: readonly string[]): void {
    process.off('exit', this.removeOnSuccess);
    if (addresses.length === 0) return rmSync(this.path, { force: true });
    publish(this.path, addresses.join('\n'));
    process.on('exit', this.removeOnSuccess);
  }

  private readonly removeOnSuccess = (status: number): void => (status === 0 ? this.write([]) : undefined);
}
