/** Throws unless a visitor has kept to the protocol. Whoever handles its message catches that, and drops the visitor. */
export function demand(isKept: boolean, rule: string): asserts isKept {
  if (!isKept) throw new Error(rule);
}

export const isIntegerBelow = (value: unknown, limit: number): value is number =>
  Number.isInteger(value) && (value as number) >= 0 && (value as number) < limit;
