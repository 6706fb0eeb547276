/** Draws a run's progress. What visitors have written reaches the page only as `textContent`. */
import type { Progress, Visit } from '../progress.js';

/** The chart's loss axis is logarithmic, and starts just above the loss of a guess, which is 2.3. */
const HIGHEST_LOSS = 3;
const LOSS_TICKS = [3, 1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001];
const FEWEST_STEPS = 200;

export const element = (selector: string, within: ParentNode = document): HTMLElement =>
  within.querySelector(selector)!;
const percent = (fraction: number): string => `${100 * fraction}%`;
const count = (value: number): string => value.toLocaleString('en');

function setText(texts: Record<string, string>, within?: ParentNode): void {
  for (const [selector, text] of Object.entries(texts)) element(selector, within).textContent = text;
}

function tick(side: 'top' | 'left', fraction: number, text: string): HTMLElement {
  const mark = document.createElement('span');
  mark.style[side] = percent(fraction);
  mark.textContent = text;
  return mark;
}

/** The step at the right edge, and the steps between two marks. */
function stepAxis(step: number): { end: number; gap: number } {
  const least = Math.max(FEWEST_STEPS, step);
  const power = 10 ** Math.floor(Math.log10(least / 6));
  const gap = power * [1, 2, 5, 10].find((factor) => 6 * factor * power >= least)!;
  return { end: Math.ceil(least / gap) * gap, gap };
}

function drawChart({ losses }: Progress, end: number, gap: number): void {
  const lowest = Math.min(0.3, ...losses.map(([, loss]) => loss));
  const floor = LOSS_TICKS.find((loss) => loss <= lowest) ?? LOSS_TICKS.at(-1)!;
  const depth = (loss: number): number =>
    Math.max(0, Math.min(1, Math.log(HIGHEST_LOSS / loss) / Math.log(HIGHEST_LOSS / floor)));
  const points = losses.map(([step, loss]) => `${step / end},${depth(loss)}`).join(' ');
  element('polyline').setAttribute('points', points);
  element('polygon').setAttribute('points', `${losses[0][0] / end},1 ${points} ${losses.at(-1)![0] / end},1`);
  element('#loss-axis').replaceChildren(
    ...LOSS_TICKS.filter((loss) => loss >= floor).map((loss) => tick('top', depth(loss), String(loss))),
  );
  element('#step-axis').replaceChildren(
    ...Array.from({ length: end / gap + 1 }, (_, i) => tick('left', (i * gap) / end, count(i * gap))),
  );
}

function rowOf(visit: Visit, step: number, end: number, ownId: string): HTMLElement {
  const { id, name, share, loss, checksum, from, to } = visit;
  const row = element('li', document.importNode((element('template') as HTMLTemplateElement).content, true));
  const isHere = to === step;
  row.classList.toggle('gone', !isHere);
  row.classList.toggle('own', id === ownId);
  row.style.setProperty('--hue', String(170 + 108 * share));
  row.title = `Weights ${checksum} at step ${count(to)}`;
  const detail = `share ${share + 1} · ${isHere ? `loss ${loss.toFixed(2)}` : 'has left'}`;
  setText({ bdi: name, small: detail }, row);
  Object.assign(element('.stay', row).style, { left: percent(from / end), width: percent((to - from) / end) });
  return row;
}

export function draw(progress: Progress, ownId: string): void {
  const { step, digits, accuracy, checksums, losses, visits } = progress;
  const { end, gap } = stepAxis(step);
  setText({
    '#tabs': count(visits.filter(({ to }) => to === step).length),
    '#loss': losses.at(-1)![1].toFixed(3),
    '#accuracy': `${(100 * accuracy).toFixed(1)}%`,
    '#digits': count(digits),
    '#weights':
      new Set(checksums).size === 1
        ? `At step ${count(step)}, all ${checksums.length} ranks hold the same weights (${checksums[0]}). One is the server.`
        : `At step ${count(step)}, the ranks' weights differ: ${checksums.join(', ')}.`,
  });
  drawChart(progress, end, gap);
  element('ul').replaceChildren(...visits.map((visit) => rowOf(visit, step, end, ownId)));
}
