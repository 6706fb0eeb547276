/**
 * A rendezvous by `file:///path`. Rank 0 listens on a free loopback port and writes that in the file, with a token of its
 * own making if the job has none. A rank on another host asks, in a second file, for a port that it can reach.
 * An entry left by an earlier run names a port where nobody holds its key, and so is passed over.
 */
import { createHash, randomUUID } from 'node:crypto';
import { appendFileSync, existsSync, mkdirSync, rmSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { TuttiError } from '../../errors.js';
import { isOurs, privateFolder } from '../../node/private-folder.js';
import { hostIdentity } from '../../node/processes.js';
import { outwardAddresses, type Rendezvous } from '../../transport/node/address.js';
import type { Credentials } from '../../transport/node/handshake.js';
import { keyOf, mayLeaveHost, randomToken, tokenNeededError } from '../../transport/node/token.js';
import { messageOf } from '../../wording.js';
import { endedError } from '../bootstrap.js';
import type { ProcessRank } from './environment.js';
import { RendezvousServer } from './rendezvous-server.js';
import {
  deniedError,
  dialServer,
  RIVAL_TIMEOUT_MS,
  tries,
  type DialledServer,
  type FoundServer,
  type RendezvousSearch,
} from './rendezvous.js';
import { publish, readIfThere } from './shared-files.js';
import { CONNECT_TIMEOUT_MS, type Refusal } from './socket-connection.js';

const FORMAT = 'tutti-rendezvous/1';
const WATCH_MS = 25;

interface Entry {
  readonly format: typeof FORMAT;
  readonly nonce: string;
  readonly host: string;
  readonly port: number;
  readonly token?: string;
  readonly remote?: { readonly addresses: string[]; readonly port: number };
}

const requestPath = (path: string): string => `${path}.remote`;
const endedPath = (path: string): string => `${path}.ended`;

/** Lets a launcher tell the ranks that one of them will never join. */
export function markEnded(path: string, rank: number): void {
  if (existsSync(dirname(path))) appendFileSync(endedPath(path), `${rank}\n`);
}

/** The ranks that the launcher has marked as ended, in the order in which they did. */
export function endedRanks(path: string): number[] {
  return (
    readIfThere(endedPath(path))
      ?.match(/\d+(?=\n)/g)
      ?.map(Number) ?? []
  );
}

/** The rendezvous file of a job that is all on this host, in a folder that only this user can enter. */
export function fileOfJob(job: string): string {
  return join(privateFolder(), createHash('sha256').update(`${hostIdentity()} ${job}`).digest('hex').slice(0, 32));
}

/** Gives a job that has only a launcher's id its file. */
export function resolveRendezvous(rendezvous: ProcessRank['rendezvous']): Rendezvous {
  try {
    return 'job' in rendezvous ? { path: fileOfJob(rendezvous.job) } : rendezvous;
  } catch (thrown) {
    throw fileError('of this job', thrown);
  }
}

function fileError(path: string, cause: unknown): TuttiError {
  if (cause instanceof TuttiError) return cause;
  return new TuttiError('ERR_RENDEZVOUS', `the rendezvous file ${path} cannot be used: ${messageOf(cause)}`, { cause });
}

function read(path: string): Entry | undefined {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats === undefined || (stats.isFile() && stats.size === 0)) return undefined;
  if (!isOurs(stats.uid))
    throw new TuttiError('ERR_RENDEZVOUS', `the rendezvous file ${path} belongs to another user. Choose another path.`);
  const text = stats.isFile() && stats.size < 65_536 ? readIfThere(path) : '?';
  if (text === undefined) return undefined;
  if (!text.startsWith(`{"format":"${FORMAT}"`)) {
    throw new TuttiError(
      'ERR_RENDEZVOUS',
      `${path} is not a rendezvous file, and is left as it is. Name a file that does not exist yet.`,
    );
  }
  try {
    return JSON.parse(text) as Entry;
  } catch {
    return undefined;
  }
}

function credentialsOf(entry: Pick<Entry, 'nonce' | 'token'>, token: string | undefined, secure: boolean): Credentials {
  return { key: keyOf(token ?? entry.token, `rendezvous ${entry.nonce}`), secure };
}

async function connect(
  entry: Entry,
  { rank, token }: RendezvousSearch,
  timeoutMs: number,
): Promise<DialledServer | Refusal> {
  if (entry.host === hostIdentity())
    return dialServer({ host: '127.0.0.1', port: entry.port }, credentialsOf(entry, token, false), rank, timeoutMs);
  const { remote } = entry;
  let result: DialledServer | Refusal = { reason: 'silent', why: 'it is on another host' };
  if (remote === undefined || !mayLeaveHost(token)) return result;
  for (const host of remote.addresses) {
    result = await dialServer({ host, port: remote.port }, credentialsOf(entry, token, true), rank, timeoutMs);
    if ('connection' in result || result.reason === 'denied') break;
  }
  return result;
}

/** Starts rank 0's server, and writes its entry in the file. */
async function serve(path: string, search: RendezvousSearch): Promise<Entry> {
  const { token } = search;
  const server = new RendezvousServer(path, search);
  search.server = server;
  const secrets = { nonce: randomUUID(), token: token === undefined ? randomToken() : undefined };
  const port = await server.listener.listen('127.0.0.1', 0, credentialsOf(secrets, token, false));
  const entry: Entry = { format: FORMAT, host: hostIdentity(), port, ...secrets };
  if (search.signal.aborted) {
    server.stopAdmitting();
    return entry;
  }
  mkdirSync(dirname(path), { recursive: true });
  publish(path, JSON.stringify(entry));
  watchFile(path, entry, server, search);
  return entry;
}

/** While ranks arrive, rank 0 watches for another rank 0, for ranks that have ended, and for ranks on other hosts. */
function watchFile(path: string, entry: Entry, server: RendezvousServer, search: RendezvousSearch): void {
  const { size, token, job } = search;
  let listensRemotely = false;
  const check = async (): Promise<void> => {
    if (!server.hasJoined(0)) return;
    const current = read(path) ?? entry;
    if (current.nonce !== entry.nonce) {
      // Two processes that are both rank 0 wrote the file at once. This one lost, and connects to tell the other.
      clearInterval(timer);
      const rival = await connect(current, search, RIVAL_TIMEOUT_MS);
      if ('connection' in rival) rival.connection.send({ hello: { size, host: entry.host, job, isRival: true } });
      return server.failForDuplicate(0);
    }
    const ended = endedRanks(path).find((rank) => !server.hasJoined(rank));
    if (ended !== undefined) throw endedError([ended]);
    if (listensRemotely || readIfThere(requestPath(path)) !== entry.nonce) return;
    if (!mayLeaveHost(token)) throw tokenNeededError(`a rank on another host has come to ${path}`, token);
    listensRemotely = true;
    const port = await server.listener.listen(undefined, 0, credentialsOf(entry, token, true));
    if (server.isAdmitting)
      publish(path, JSON.stringify({ ...entry, remote: { addresses: outwardAddresses(), port } }));
  };
  const timer = setInterval(
    () => void check().catch((thrown) => server.fail(fileError(path, thrown))),
    WATCH_MS,
  ).unref();
  server.onClosed = (): void => {
    clearInterval(timer);
    if (readIfThere(path)?.includes(entry.nonce))
      for (const name of [path, requestPath(path)]) rmSync(name, { force: true });
  };
}

async function find(path: string, search: RendezvousSearch): Promise<FoundServer> {
  const { rank, token } = search;
  const nextTry = tries(search.signal);
  search.obstacle = `${path} has not been written`;
  // Rank 0 goes to its own server, even if another rank 0 has since written the file.
  let own: Entry | undefined;
  for (;;) {
    await nextTry.next();
    const entry = own ?? read(path);
    const mustServe = rank === 0 && search.server === undefined;
    const isRemote = entry !== undefined && entry.host !== hostIdentity();
    if (entry !== undefined) {
      const dialled = await connect(entry, search, isRemote && !mustServe ? CONNECT_TIMEOUT_MS : RIVAL_TIMEOUT_MS);
      if ('connection' in dialled)
        return { ...dialled, token: token ?? entry.token, firstEnded: () => endedRanks(path)[0] };
      if (dialled.reason === 'denied') throw deniedError(rank, path);
      search.obstacle = `the rank 0 that ${path} names does not answer (${dialled.why})`;
    }
    if (mustServe) {
      own = await serve(path, search);
    } else if (endedRanks(path).includes(0)) {
      throw endedError(endedRanks(path).slice(0, 1));
    } else if (isRemote) {
      if (!mayLeaveHost(token)) search.obstacle += ', and a job on several hosts needs a long TUTTI_TOKEN';
      if (entry.remote === undefined) publish(requestPath(path), entry.nonce);
    }
  }
}

export const findByFile = (path: string, search: RendezvousSearch): Promise<FoundServer> =>
  find(path, search).catch((thrown: unknown) => Promise.reject(fileError(path, thrown)));
