/**
 * Seals on what says where to connect. In a grown world such values pass through every rank, and so through visitors,
 * which do not hold the job's secrets. A seal shows that a process of the job, or one of its gateways, wrote the value.
 *
 * Visitors see the seals, so their secret is random and owes nothing to the token.
 */
import { timingSafeEqual } from 'node:crypto';
import { deriveKey } from './handshake.js';

const sealOf = (secret: string, value: object): string => deriveKey(secret, JSON.stringify(value)).toString('hex');

/** `value` must survive JSON. */
export function sealed<T extends object>(secret: string, value: T): T {
  return { ...value, seal: sealOf(secret, value) };
}

export function isSealed(secret: string, given: unknown): boolean {
  const { seal, ...value } = Object(given) as { seal?: unknown };
  if (typeof seal !== 'string') return false;
  const [shown, right] = [Buffer.from(seal), Buffer.from(sealOf(secret, value))];
  return shown.length === right.length && timingSafeEqual(shown, right);
}
