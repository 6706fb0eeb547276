/**
 * Who owns each 64 KiB page of the heap. Page 0 is the table, a byte for each page.
 * Pages are taken by compare-and-swap, with no lock, so a thread that dies in the middle blocks nobody.
 */

export const PAGE_BYTES = 65_536;
/**
 * At least this many pages are kept for Tutti's own use, so that collectives still run once the user has filled the
 * heap. A small heap keeps a quarter of its pages.
 */
const RESERVED_PAGES = 1024;

export const sizeText = (bytes: number): string =>
  bytes < 1000 * 2 ** 20 ? `${Math.round(bytes / 2 ** 20)} MiB` : `${Number((bytes / 2 ** 30).toFixed(1))} GiB`;

const UNTOUCHED = 0;
const TAKEN = 1;

/**
 * Who takes a page: the user or Tutti. The table also marks a freed page with its last owner. The other owner takes
 * such a page only if nothing else is left, so that a program that writes to an array after freeing it does not hit a
 * ring or a flag.
 */
export enum Owner {
  User = 2,
  Tutti = 3,
}

/** Hands out the heap's pages, with no lock. */
export class Pages {
  private readonly table: Uint8Array;
  private readonly reserved: number;

  constructor(
    private readonly buffer: ArrayBufferLike,
    reservedBytes = 0,
  ) {
    this.table = new Uint8Array(buffer, 0, buffer.byteLength / PAGE_BYTES);
    this.reserved = Math.min(Math.max(RESERVED_PAGES, reservedBytes / PAGE_BYTES), this.table.length >> 2);
  }

  /** Sets up the table of a new heap. The last page stays unused, as kernels read a little past their operands. */
  format(): void {
    this.table.fill(Owner.Tutti, 1, this.reserved);
    this.table[0] = TAKEN;
    this.table[this.table.length - 1] = TAKEN;
  }

  /**
   * Returns the address of the first free run of `count` pages, or nothing. A user's pages come zeroed. Scratch can go
   * outside the heap, but rings and stages cannot, so scratch leaves three quarters of the reserve to them.
   */
  take(count: number, owner: Owner, isScratch: boolean): number | undefined {
    let first = 1;
    if (owner === Owner.User) first = this.reserved;
    else if (isScratch) first = (3 * this.reserved) >> 2;
    const other = owner === Owner.User ? Owner.Tutti : Owner.User;
    return this.find(first, count, owner, other) ?? this.find(first, count, owner, TAKEN);
  }

  private find(first: number, count: number, owner: Owner, avoided: number): number | undefined {
    const { table } = this;
    for (let page = first, run = 0; page < table.length; page++) {
      const state = table[page];
      run = state === TAKEN || state === avoided ? 0 : run + 1;
      if (run < count) continue;
      if (this.claim(page + 1 - count, count, owner)) return (page + 1 - count) * PAGE_BYTES;
      page -= count - 1;
      run = 0;
    }
    return undefined;
  }

  /**
   * Claims the last page first, so that a rank that races for the same run goes on searching after the run's end. If
   * pages were claimed upwards, the loser would start just ahead of the winner, and leave a hole that neither could
   * use.
   */
  private claim(first: number, count: number, owner: Owner): boolean {
    const { table } = this;
    const last = first + count - 1;
    const before: number[] = [];
    for (let page = last; page >= first; page--) {
      const state = Atomics.load(table, page);
      if (state === TAKEN || Atomics.compareExchange(table, page, state, TAKEN) !== state) {
        before.forEach((old, i) => Atomics.store(table, last - i, old));
        return false;
      }
      before.push(state);
    }
    if (owner !== Owner.User) return true;
    // Untouched pages are zero already, and cost no memory for as long as they are left alone.
    before.forEach((state, i) => {
      if (state !== UNTOUCHED) zero(this.buffer, (last - i) * PAGE_BYTES, PAGE_BYTES);
    });
    return true;
  }

  give(address: number, count: number, owner: Owner): void {
    const first = Math.floor(address / PAGE_BYTES);
    for (let page = first; page < first + count; page++) Atomics.store(this.table, page, owner);
  }
}

/** Shared memory is filled an element at a time, so the widest element is the fastest. */
export function zero(buffer: ArrayBufferLike, address: number, bytes: number): void {
  new Float64Array(buffer, address, Math.ceil(bytes / 8)).fill(0);
}
