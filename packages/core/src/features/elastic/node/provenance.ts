/** What a process knows of who started it, and of the job that its predecessor was in. */
import { createHash, randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { TuttiError } from '../../../errors.js';
import type { JobRecord, Provenance } from '../identity.js';
import type { Slot } from '../origin.js';
import type { Settings } from '../../../membership/settings.js';
import { variable } from '../../../variables.js';
import { messageOf } from '../../../wording.js';
import { findStarter, findJoinerRank, type Starter } from '../../../membership/node/environment.js';
import { publish, readIfThere } from '../../../membership/node/shared-files.js';
import { AddedAddresses } from './added-addresses.js';

/** A replacement looks for its predecessor's job only once. Any job that its program runs afterwards is a new one. */
let isFirstJob = true;

function replacesRank(): boolean {
  const wasFirst = isFirstJob;
  isFirstJob = false;
  return wasFirst && variable('TUTTI_RESTARTS') !== undefined;
}

/** If the user has named the job, the key leaves out the command line, which may then differ in a replacement. */
function slotKey({ name }: Starter, size: number): string {
  const parts = variable('TUTTI_JOB_ID') === undefined ? [name, process.argv.slice(1)] : [name];
  return createHash('sha256')
    .update(JSON.stringify([size, parts]))
    .digest('hex')
    .slice(0, 16);
}

/** The record is kept in a file, since the rank may be the child of a wrapper, which has no channel to the launcher. */
function recordIn(path: string): Pick<Provenance, 'record' | 'store'> {
  const text = replacesRank() ? readIfThere(path) : undefined;
  return {
    record: text === undefined ? undefined : (JSON.parse(text) as JobRecord),
    store(record): void {
      try {
        publish(path, JSON.stringify(record));
      } catch (cause) {
        const message = `this rank cannot record its job for a replacement: ${messageOf(cause)}. Check TMPDIR.`;
        throw new TuttiError('ERR_RENDEZVOUS', message, { cause });
      }
    },
  };
}

/** Returns nothing for a rank that cannot start the job, or where one command starts all the ranks and their replacements. */
export function addedAddressesOf(settings: Settings): AddedAddresses | undefined {
  const { rank = 0, size = 1, rendezvousList, mayStart } = findJoinerRank(settings, process.env);
  const starter = findStarter(settings, process.env);
  if (!mayStart || settings.join === true || starter.command?.parts === 1) return undefined;
  return AddedAddresses.of(slotKey(starter, size), rank, rendezvousList);
}

export function provenanceOfProcess(settings: Settings): Provenance {
  const { rank = 0, size = 1, rendezvousList, mayStart } = findJoinerRank(settings, process.env);
  // Nobody could find such a world of one again, and threads may join it.
  if (size === 1 && rendezvousList.length === 0) return {};
  const starter = findStarter(settings, process.env);
  const { id: command = randomUUID(), part = rank, records } = starter.command ?? {};
  const slot: Slot = { key: slotKey(starter, size), rank, size, part, command, mayOverlap: starter.mayOverlap };
  const addedAddresses = addedAddressesOf(settings);
  return {
    storeAddedAddresses: (addresses) => addedAddresses?.write(addresses),
    origin: { name: `${command} ${rank}`, slot: mayStart && settings.join !== true ? slot : undefined },
    ...(records !== undefined && recordIn(join(records, `rank-${rank}.json`))),
  };
}

export function provenanceOfThread(): Provenance {
  const { isAfterStart } = JSON.parse(process.env.TUTTI_LAUNCHER_SETUP ?? '{}') as { isAfterStart?: boolean };
  return isAfterStart === true && replacesRank() ? { record: { added: {} } } : {};
}
