/**
 * Meeting by `file:///path`. Rank 0 listens on a free loopback port and writes that in the file, with a token of its
 * own making if the job has none. A rank on another host asks, in a second file, for a port that it can reach.
 * An entry left by an earlier run names a port where nobody holds its key, and so is passed over.
 */
import { createHash, randomUUID } from 'node:crypto';
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { networkInterfaces } from 'node:os';
import { dirname, join } from 'node:path';
import { TuttiError } from '../../errors.js';
import { endedError } from '../bootstrap.js';
import { messageOf } from '../../wording.js';
import { isOurs, privateFolder } from '../../node/private-folder.js';
import { hostIdentity } from '../../node/processes.js';
import type { Credentials } from '../../transport/node/handshake.js';
import { keyOf, mayLeaveHost, randomToken, tokenNeededError } from '../../transport/node/token.js';
import { RendezvousClient, type Refusal } from './client.js';
import {
  attempts,
  deniedError,
  CONNECT_TIMEOUT_MS,
  RIVAL_TIMEOUT_MS,
  type Meeting,
  type Search,
} from './rendezvous.js';
import { RendezvousServer } from './rendezvous-server.js';

const FORMAT = 'tutti-rendezvous/1';
const WATCH_MS = 25;
/** How Windows refuses a file that another process is reading or replacing just then. */
const IN_USE = process.platform === 'win32' ? ['EPERM', 'EBUSY'] : [];
const MOST_RENAMES = 200;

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

/** The meeting file of a job that is all on this host, in a folder that only this user can enter. */
export function fileOfJob(job: string): string {
  return join(privateFolder(), createHash('sha256').update(`${hostIdentity()} ${job}`).digest('hex').slice(0, 32));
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

export function readIfThere(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    if (['ENOENT', 'ESTALE', ...IN_USE].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

/** Writes a file by renaming a draft, so that nobody reads half of it. */
export function publish(path: string, text: string): void {
  const draft = `${path}.${randomUUID()}`;
  writeFileSync(draft, text, { mode: 0o600, flag: 'wx' });
  for (let tries = 1; ; tries++) {
    try {
      return renameSync(draft, path);
    } catch (error) {
      if (tries === MOST_RENAMES || !IN_USE.includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
    }
  }
}

function credentialsOf(entry: Pick<Entry, 'nonce' | 'token'>, token: string | undefined, secure: boolean): Credentials {
  return { key: keyOf(token ?? entry.token, `rendezvous ${entry.nonce}`), secure };
}

async function connect(entry: Entry, { rank, token }: Search, timeoutMs: number): Promise<RendezvousClient | Refusal> {
  if (entry.host === hostIdentity()) {
    return RendezvousClient.connect(
      { host: '127.0.0.1', port: entry.port },
      credentialsOf(entry, token, false),
      rank,
      timeoutMs,
    );
  }
  let result: RendezvousClient | Refusal = { reason: 'silent', why: 'it is on another host' };
  for (const host of (mayLeaveHost(token) && entry.remote?.addresses) || []) {
    result = await RendezvousClient.connect(
      { host, port: entry.remote!.port },
      credentialsOf(entry, token, true),
      rank,
      timeoutMs,
    );
    if (result instanceof RendezvousClient || result.reason === 'denied') break;
  }
  return result;
}

export function outwardAddresses(): string[] {
  const all = Object.values(networkInterfaces()).flatMap((list) => list ?? []);
  const usable = all.filter(({ internal, scopeid }) => !internal && !scopeid);
  return usable.sort((a, b) => a.family.localeCompare(b.family)).map(({ address }) => address);
}

async function serve(path: string, search: Search): Promise<Entry> {
  const { size, token } = search;
  const server = (search.server = new RendezvousServer(size, path, search.mayJoin, search.job));
  const secrets = { nonce: randomUUID(), token: token === undefined ? randomToken() : undefined };
  const port = await server.listen('127.0.0.1', 0, credentialsOf(secrets, token, false));
  const entry: Entry = { format: FORMAT, host: hostIdentity(), port, ...secrets };
  if (search.over) return (server.stopListening(), entry);
  mkdirSync(dirname(path), { recursive: true });
  publish(path, JSON.stringify(entry));

  let [reachable, shut] = [false, false];
  const watch = async (): Promise<void> => {
    const current = read(path) ?? entry;
    if (current.nonce !== entry.nonce) {
      // Two processes that are both rank 0 wrote the file at once. This one lost, and connects to tell the other.
      clearInterval(timer);
      const rival = await connect(current, search, RIVAL_TIMEOUT_MS);
      if (rival instanceof RendezvousClient)
        rival.send({ hello: { size, host: entry.host, job: search.job, isRival: true } });
      return server.failForDuplicate(0);
    }
    const ended = endedRanks(path).find((rank) => !server.hasJoined(rank));
    if (ended !== undefined) throw endedError([ended]);
    if (reachable || readIfThere(requestPath(path)) !== entry.nonce) return;
    if (!mayLeaveHost(token)) throw tokenNeededError(`a rank on another host has come to ${path}`, token);
    reachable = true;
    const remote = {
      addresses: outwardAddresses(),
      port: await server.listen(undefined, 0, credentialsOf(entry, token, true)),
    };
    if (!shut) publish(path, JSON.stringify({ ...entry, remote }));
  };
  const fail = (thrown: unknown): void => server.fail(thrown instanceof TuttiError ? thrown : fileError(path, thrown));
  const timer = setInterval(() => void (server.hasJoined(0) && watch().catch(fail)), WATCH_MS).unref();
  server.onClosed = (): void => {
    shut = true;
    clearInterval(timer);
    if (readIfThere(path)?.includes(entry.nonce))
      for (const name of [path, requestPath(path)]) rmSync(name, { force: true });
  };
  return entry;
}

export function fileError(path: string, cause: unknown): TuttiError {
  return new TuttiError('ERR_RENDEZVOUS', `the rendezvous file ${path} cannot be used: ${messageOf(cause)}`, { cause });
}

export async function meetByFile(path: string, search: Search): Promise<Meeting> {
  const { rank, token } = search;
  const tries = attempts(search);
  search.obstacle = `${path} has not been written`;
  // A rank 0 goes to its own rendezvous, even if another has since written the file.
  for (let own: Entry | undefined; ;) {
    await tries.next();
    const entry = own ?? read(path);
    const hosting = rank === 0 && search.server === undefined;
    const client =
      entry &&
      (await connect(entry, search, hosting || entry.host === hostIdentity() ? RIVAL_TIMEOUT_MS : CONNECT_TIMEOUT_MS));
    if (client instanceof RendezvousClient)
      return { client, token: token ?? entry!.token, firstEnded: () => endedRanks(path)[0] };
    if (client?.reason === 'denied') throw deniedError(rank, path);
    if (client !== undefined) search.obstacle = `the rank 0 that ${path} names does not answer (${client.why})`;
    if (hosting) {
      own = await serve(path, search);
    } else if (endedRanks(path).includes(0)) {
      throw endedError(endedRanks(path).slice(0, 1));
    } else if (entry !== undefined && entry.host !== hostIdentity()) {
      if (!mayLeaveHost(token)) search.obstacle += ', and a job on several hosts needs a long TUTTI_TOKEN';
      if (entry.remote === undefined) publish(requestPath(path), entry.nonce);
    }
  }
}
