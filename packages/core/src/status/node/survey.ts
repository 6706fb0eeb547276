/** Gathers the reports of this user's jobs: those of this host from their files, and the rest through a rank's relay. */
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { StatusFolder, type Report } from './files.js';

/** How long the other hosts have to answer. Only a rank that is stopped or cut off makes the wait this long. */
const ANSWER_MS = 600;
/** The question goes through this many ranks of this host, as one of them may be closing. */
const RELAYS = 2;

/** One world's reports by rank. A rank that could not be heard has none. */
export type Reports = ReadonlyMap<number, Report>;

/** How many ranks a report's world has. */
export const sizeOf = ({ hosts }: Report): number => hosts.reduce((sum, [, ranks]) => sum + ranks, 0);

/** Resolves once every rank that lives has a report, or no more are to be expected. */
async function askOtherHosts(folder: StatusFolder, reports: Map<number, Report>): Promise<void> {
  const local = [...reports.values()];
  const missing = new Set(Array(sizeOf(local[0])).keys());
  const cross = ({ rank, activity }: Report): void => [rank, ...activity.ended].forEach((one) => missing.delete(one));
  local.forEach(cross);
  if (missing.size === 0) return;
  const relays = local.filter(({ state }) => state !== 'stopped').slice(0, RELAYS);
  const sockets = relays.map(({ world, rank }) => connect(folder.socketOf(world, rank)));
  const endAll = (): void => sockets.forEach((socket) => socket.destroy());
  const timer = setTimeout(endAll, ANSWER_MS);
  const hear = (line: string): void => {
    const report = JSON.parse(line) as Report;
    if (!reports.has(report.rank)) reports.set(report.rank, report);
    cross(report);
    if (missing.size === 0) endAll();
  };
  const closings = sockets.map((socket) => {
    // A job on one host has no relay. A relay that ends may leave half a line, which has no line break and is dropped.
    createInterface(socket)
      .on('line', (line) => socket.readableEnded || hear(line))
      .on('error', () => undefined);
    socket.write('?');
    return new Promise((resolve) => socket.on('close', resolve));
  });
  await Promise.all(closings);
  clearTimeout(timer);
}

/** `isWanted` chooses among the worlds, by the reports of their ranks on this host. */
export async function survey(isWanted: (local: readonly Report[]) => boolean): Promise<Reports[]> {
  const folder = new StatusFolder();
  const worlds = new Map<string, Map<number, Report>>();
  for (const report of folder.readAll())
    worlds.set(report.world, (worlds.get(report.world) ?? new Map<number, Report>()).set(report.rank, report));
  const wanted = [...worlds.values()].filter((reports) => isWanted([...reports.values()]));
  await Promise.all(wanted.map((reports) => askOtherHosts(folder, reports)));
  return wanted;
}
