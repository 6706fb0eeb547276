/** The secret behind a job's keys: its token, or on loopback one that all the processes of a user share. */
import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync, linkSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { TuttiError } from '../../errors.js';
import { messageOf } from '../../wording.js';
import { privateFolder, TEMP_VARIABLE } from '../../node/private-folder.js';
import { deriveKey, type Credentials } from './handshake.js';

/** Whoever records a handshake can test guesses against it at leisure, so a token that leaves the host must be long. */
const LEAST_REMOTE_TOKEN_LENGTH = 16;

export const randomToken = (): string => randomBytes(32).toString('hex');

/** Of processes that start together, the first to link its draft decides the secret. None ever reads half of it. */
function createOnce(path: string): void {
  const draft = `${path}.${randomUUID()}`;
  try {
    writeFileSync(draft, randomToken(), { mode: 0o600, flag: 'wx', flush: true });
    linkSync(draft, path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}

function readUserSecret(): string {
  try {
    const path = join(privateFolder(), 'secret');
    if (!existsSync(path)) createOnce(path);
    const secret = readFileSync(path, 'utf8').trim();
    if (!mayLeaveHost(secret)) throw new Error(`${path} is damaged. Remove it`);
    return secret;
  } catch (cause) {
    if (cause instanceof TuttiError) throw cause;
    const message = `the job has no token, and this user's own secret cannot be used (${messageOf(cause)}). Set TUTTI_TOKEN, or ${TEMP_VARIABLE} to a folder that can be written.`;
    throw new TuttiError('ERR_RENDEZVOUS', message, { cause });
  }
}

let userSecret: string | undefined;

/** A key for one purpose. */
export function keyOf(token: string | undefined, scope: string): Buffer {
  if (token !== undefined) return deriveKey(token, scope);
  userSecret ??= readUserSecret();
  return deriveKey(userSecret, scope);
}

/** Whether a token may be proved to another host. */
export function mayLeaveHost(token: string | undefined): boolean {
  return token !== undefined && token.length >= LEAST_REMOTE_TOKEN_LENGTH;
}

/** `why` says what takes the job beyond loopback. */
export function tokenNeededError(why: string, token: string | undefined): TuttiError {
  const need =
    token === undefined
      ? 'a secret'
      : `a secret of at least ${LEAST_REMOTE_TOKEN_LENGTH} characters, and its token has ${token.length}`;
  const message = `${why}, so the job needs ${need}. Set TUTTI_TOKEN to the same random value on every rank, such as the output of \`openssl rand -hex 32\`.`;
  return new TuttiError('ERR_RENDEZVOUS', message);
}

/** For the connections that carry one run's data. Between hosts they are encrypted, unless the network is trusted. */
export function linkCredentials(
  token: string | undefined,
  run: string,
  spansHosts: boolean,
  isTrusted: boolean,
): Credentials {
  if (spansHosts && !mayLeaveHost(token)) throw tokenNeededError('the ranks are on several hosts', token);
  return { key: keyOf(token, `links ${run}`), secure: spansHosts && !isTrusted };
}
