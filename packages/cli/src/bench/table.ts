/** The table of results, which has the columns of nccl-tests. */

export interface Row {
  readonly collective: string;
  readonly ranks: number;
  readonly backend: string;
  readonly algorithm: string;
  /** The bytes of a rank's largest buffer. */
  readonly size: number;
  /** The elements of one block. */
  readonly count: number;
  readonly type: string;
  readonly op: string;
  readonly root: number;
  /** The time of one call, in microseconds. */
  readonly time: number;
  /** The algorithm's bandwidth and the bus bandwidth, in GB/s. */
  readonly algbw: number;
  readonly busbw: number;
  readonly wrong: number;
}

const WIDTHS = [11, 11, 7, 6, 5, 11, 8, 8, 7];

function line(mark: string, cells: readonly (string | number)[]): string {
  return mark + cells.map((cell, i) => (i < WIDTHS.length ? String(cell).padStart(WIDTHS[i]) : ` ${cell}`)).join(' ');
}

export const HEADER = [
  line('#', ['size', 'count', 'type', 'op', 'root', 'time', 'algbw', 'busbw', '#wrong', 'algorithm']),
  line('#', ['(B)', '(elements)', '', '', '', '(us)', '(GB/s)', '(GB/s)']),
].join('\n');

export function formatRow({ size, count, type, op, root, time, algbw, busbw, wrong, algorithm }: Row): string {
  return line(' ', [
    size,
    count,
    type,
    op,
    root,
    time.toFixed(2),
    algbw.toFixed(2),
    busbw.toFixed(2),
    wrong,
    algorithm,
  ]);
}
