// The page is rank 0. It sends the user's strokes, gathers the picture and draws it.
import { createThreadGroup, init } from '@tutti/core';
import { HEIGHT, measureBandwidth, pixelCounts, STEPS_PER_FRAME, WIDTH } from './world.js';

function show(id: string, text: string): void {
  document.getElementById(id)!.textContent = text;
}
const perSecond = (bytes: number): string =>
  bytes >= 1e9 ? `${(bytes / 1e9).toFixed(1)} GB/s` : `${(bytes / 1e6).toFixed(1)} MB/s`;

const asked = Number(new URLSearchParams(location.search).get('workers'));
const workers = Number.isInteger(asked) && asked >= 1 && asked <= 16 ? asked : 4;
const [own, ...tickets] = createThreadGroup(workers + 1);
for (const ticket of tickets) {
  new Worker(new URL('./worker.ts', import.meta.url), { type: 'module' }).postMessage(
    ticket,
    ticket.transfer as Transferable[],
  );
  document.getElementById('strips')!.insertAdjacentHTML('beforeend', `<div><span>rank ${ticket.rank}</span></div>`);
}
// A hidden page draws no frames, and the workers wait for it.
const comm = await init({ ticket: own, timeoutMs: Infinity });
show('transport', crossOriginIsolated ? 'Shared heap' : 'Message ports');
show('bandwidth', perSecond(await measureBandwidth(comm)));

const canvas = Object.assign(document.querySelector('canvas')!, { width: WIDTH, height: HEIGHT });
// The first spots wind outwards by the golden angle.
const spots = Array.from({ length: 34 }, (_, k) => [
  (WIDTH / 2) * (1 + Math.sqrt(k / 38) * Math.cos(2.4 * k)),
  (HEIGHT / 2) * (1 + Math.sqrt(k / 38) * Math.sin(2.4 * k)),
]);
function addSpot({ buttons, offsetX, offsetY }: PointerEvent): void {
  if (buttons > 0) spots.push([offsetX, offsetY].map((offset) => (offset * WIDTH) / canvas.clientWidth));
}
canvas.onpointerdown = addSpot;
canvas.onpointermove = addSpot;

const PALETTE = Array.from({ length: 256 }, (_, shade) => {
  const t = shade / 255;
  return [14 + 330 * t ** 3, 24 + 215 * t ** 1.2, 48 + 330 * t - 230 * t ** 2, 255];
});
const image = new ImageData(WIDTH, HEIGHT);
const shades = comm.alloc('u8', WIDTH * HEIGHT);
const counts = pixelCounts(comm.size);
let last: { time: number; step: number; bytes: number } | undefined;

for (let step = STEPS_PER_FRAME; ; step += STEPS_PER_FRAME) {
  await comm.broadcastObject(spots.splice(0), { root: 0 });
  await comm.gather(new Uint8Array(0), { root: 0, out: shades, counts });
  const bytes = await comm.allReduce(comm.stats().bytesSent);
  shades.forEach((shade, i) => image.data.set(PALETTE[shade], 4 * i));
  canvas.getContext('2d')!.putImageData(image, 0, 0);
  show('step', String(step));

  const time = (await new Promise<number>(requestAnimationFrame)) / 1000;
  last ??= { time, step, bytes };
  if (time < last.time + 0.5) continue;
  show('rate', String(Math.round((step - last.step) / (time - last.time))));
  show('traffic', perSecond((bytes - last.bytes) / (time - last.time)));
  last = { time, step, bytes };
}
