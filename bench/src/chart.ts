/** Draws speed-ups against size, on logarithmic axes, as SVG. */
import type { Row } from './compare/compare.js';

const WIDTH = 760;
const HEIGHT = 380;
const LEFT = 56;
const RIGHT = 620;
const TOP = 44;
const BOTTOM = 336;
const COLOURS = ['#0072b2', '#56b4e9', '#d55e00', '#e69f00', '#666666'];
const LEVELS = [0.125, 0.25, 0.5, 1, 2, 4, 8, 16];
const LINE_HEIGHT = 16;

function sizeText(bytes: number): string {
  const unit = Math.min(3, Math.floor(Math.log2(bytes) / 10));
  return `${bytes / 1024 ** unit} ${['B', 'KiB', 'MiB', 'GiB'][unit]}`;
}

const text = (x: number, y: number, words: string, attributes = ''): string =>
  `<text x="${x.toFixed(1)}" y="${y.toFixed(1)}" ${attributes}>${words}</text>`;

export function chart(title: string, series: Readonly<Record<string, readonly Row[]>>): string {
  const sizes = [...new Set(Object.values(series).flatMap((rows) => rows.map(({ bytes }) => bytes)))].sort(
    (a, b) => a - b,
  );
  const share = (value: number, least: number, most: number): number =>
    Math.log(value / least) / Math.log(most / least) || 0;
  const x = (bytes: number): number => LEFT + (RIGHT - LEFT) * share(bytes, sizes[0], sizes.at(-1)!);
  const y = (ratio: number): number =>
    BOTTOM - (BOTTOM - TOP) * Math.max(0, Math.min(1, share(ratio, LEVELS[0], LEVELS.at(-1)!)));
  const grid = LEVELS.flatMap((level) => [
    `<path d="M${LEFT} ${y(level).toFixed(1)}H${RIGHT}" stroke="${level === 1 ? '#222' : '#e2e2e2'}"/>`,
    text(LEFT - 8, y(level) + 4, `${level}×`, 'text-anchor="end"'),
  ]);
  let lastLabel = -Infinity;
  const lines = Object.entries(series)
    .map(([name, rows], i) => ({ name, rows, colour: COLOURS[i % COLOURS.length] }))
    .sort((a, b) => b.rows.at(-1)!.speedUp - a.rows.at(-1)!.speedUp)
    .flatMap(({ name, rows, colour }) => {
      const points = rows.map(({ bytes, speedUp }) => [x(bytes).toFixed(1), y(speedUp).toFixed(1)]);
      lastLabel = Math.max(y(rows.at(-1)!.speedUp) + 4, lastLabel + LINE_HEIGHT);
      return [
        `<polyline points="${points.join(' ')}" fill="none" stroke="${colour}" stroke-width="2"/>`,
        ...points.map(([cx, cy]) => `<circle cx="${cx}" cy="${cy}" r="3" fill="${colour}"/>`),
        text(RIGHT + 12, lastLabel, name, `fill="${colour}"`),
      ];
    });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${HEIGHT}" font-family="sans-serif" font-size="13" fill="#222">`,
    `<rect width="${WIDTH}" height="${HEIGHT}" fill="#fff"/>`,
    text(LEFT, 24, title, 'font-weight="bold"'),
    ...grid,
    ...sizes.map((bytes) => text(x(bytes), BOTTOM + 24, sizeText(bytes), 'text-anchor="middle" font-size="12"')),
    ...lines,
    '</svg>\n',
  ].join('\n');
}
