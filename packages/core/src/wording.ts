/** How values and ranks are written in error messages. */

const TYPED_ARRAY = Object.getPrototypeOf(Int8Array) as typeof Int8Array;

/** A short rendering of any value, which never throws. */
export function show(value: unknown): string {
  try {
    return render(value);
  } catch {
    return 'an object that cannot be read, such as a revoked Proxy';
  }
}

function render(value: unknown): string {
  if (typeof value === 'string') return `'${shorten(value, 60)}'`;
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value === 'function') return 'a function';
  if (typeof value !== 'object' || value === null) return String(value);
  if (Array.isArray(value)) return `an Array of ${value.length}`;
  const name = (Object.getPrototypeOf(value) as object | null)?.constructor?.name || 'Object';
  const isProxy = value instanceof TYPED_ARRAY && !ArrayBuffer.isView(value);
  return `${isProxy ? 'a Proxy of ' : ''}${/^[AEIO]/.test(name) ? 'an' : 'a'} ${name}`;
}

export function shorten(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length - 3)}...`;
}

/** The text of whatever was thrown or given as a reason. It never throws. */
export function messageOf(thrown: unknown): string {
  if (typeof thrown === 'string') return thrown;
  try {
    const message = (thrown as { message?: unknown } | null | undefined)?.message;
    return typeof message === 'string' ? message : show(thrown);
  } catch {
    return show(thrown);
  }
}

/** 'rank 1', 'ranks 0, 2, 3' or 'ranks 0-6, 9', for ascending ranks. */
export function nameRanks(ranks: readonly number[]): string {
  const parts: string[] = [];
  for (let first = 0; first < ranks.length;) {
    let last = first;
    while (ranks[last + 1] === ranks[last] + 1) last++;
    parts.push(last - first > 2 ? `${ranks[first]}-${ranks[last]}` : ranks.slice(first, last + 1).join(', '));
    first = last + 1;
  }
  return `${ranks.length === 1 ? 'rank' : 'ranks'} ${parts.join(', ')}`;
}

/** The ranks that share each text, the largest group first. */
export function groupRanks(texts: Iterable<readonly [number, string]>): [string, number[]][] {
  const groups = new Map<string, number[]>();
  for (const [rank, text] of texts) {
    const group = groups.get(text);
    if (group) group.push(rank);
    else groups.set(text, [rank]);
  }
  return [...groups].sort((a, b) => b[1].length - a[1].length);
}

/** The ranks outside the largest group. */
export function oddRanks(groups: readonly [string, number[]][]): number[] {
  return groups
    .slice(1)
    .flatMap(([, ranks]) => ranks)
    .sort((a, b) => a - b);
}

const MAX_LINES = 12;

/** One indented, aligned line for each group. */
export function tabulate(groups: readonly [string, number[]][]): string {
  const rows = groups.slice(0, MAX_LINES).map(([text, ranks]) => [`${nameRanks(ranks)}:`, text]);
  const width = Math.max(...rows.map(([name]) => name.length));
  const lines = rows.map(([name, text]) => `  ${name.padEnd(width)} ${text}`);
  if (groups.length > MAX_LINES) lines.push(`  and ${groups.length - MAX_LINES} more`);
  return lines.join('\n');
}
