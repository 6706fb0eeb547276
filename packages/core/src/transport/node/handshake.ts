/**
 * Both ends prove that they hold the job's key, without sending it.
 *
 *   listener: magic, its nonce
 *   dialler:  magic, its rank, its nonce, a proof over both messages
 *   listener: whether that was right and, if so, a proof of its own
 *
 * The dialler proves first, so a stranger learns nothing to guess the token against.
 */
import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';

export interface Credentials {
  readonly key: Uint8Array;
  /** The handshake and all that follows run inside TLS, keyed by `key` too. */
  readonly secure: boolean;
}

const MAGIC = Buffer.from('tutti/1\n');
const PROOF_BYTES = 32;
export const CHALLENGE_BYTES = 32;
export const RESPONSE_BYTES = 64;
export const ANSWER_BYTES = 1 + PROOF_BYTES;

export const TLS_OPTIONS = { minVersion: 'TLSv1.3', ciphers: 'TLS_AES_128_GCM_SHA256' } as const;

function mac(key: Uint8Array | string, ...parts: (Uint8Array | string)[]): Buffer {
  return parts.reduce((hmac, part) => hmac.update(part), createHmac('sha256', key)).digest();
}

/** `scope` keeps a key for one purpose, or one run, from serving another. */
export function deriveKey(secret: Uint8Array | string, scope: string): Buffer {
  return mac(secret, 'tutti ', scope);
}

/** Whether bytes could be the start of a message of the handshake. */
export function hasMagic(start: Buffer): boolean {
  const length = Math.min(start.length, MAGIC.length);
  return start.subarray(0, length).equals(MAGIC.subarray(0, length));
}

export function challenge(): Buffer {
  return Buffer.concat([MAGIC, randomBytes(CHALLENGE_BYTES - MAGIC.length)]);
}

export function respond(key: Uint8Array, challenged: Buffer, rank: number): Buffer {
  const claim = Buffer.concat([MAGIC, randomBytes(RESPONSE_BYTES - PROOF_BYTES - MAGIC.length)]);
  claim.writeUInt32LE(rank, MAGIC.length);
  return Buffer.concat([claim, mac(key, 'dialler', challenged, claim)]);
}

function approval(key: Uint8Array, challenged: Buffer, response: Buffer): Buffer {
  return Buffer.concat([Buffer.of(1), mac(key, 'listener', challenged, response)]);
}

/** Returns the answer to send to the dialler, and the dialler's rank if its proof is right. */
export function judge(key: Uint8Array, challenged: Buffer, response: Buffer): { rank?: number; answer: Buffer } {
  const claim = response.subarray(0, -PROOF_BYTES);
  if (!timingSafeEqual(response.subarray(-PROOF_BYTES), mac(key, 'dialler', challenged, claim))) {
    return { answer: Buffer.alloc(ANSWER_BYTES) };
  }
  return { rank: claim.readUInt32LE(MAGIC.length), answer: approval(key, challenged, response) };
}

export function isApproved(key: Uint8Array, challenged: Buffer, response: Buffer, answer: Buffer): boolean {
  return timingSafeEqual(answer, approval(key, challenged, response));
}
