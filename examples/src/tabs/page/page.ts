/** Starts and stops this tab's rank, and passes what it reports to the view. */
import { draw, element } from './view.js';
import type { ToPage, ToWorker } from './worker.js';

const SILENCE_MS = 3000;
const MOODS = ['Brisk', 'Calm', 'Eager', 'Gentle', 'Keen', 'Merry', 'Nimble', 'Quiet', 'Steady', 'Witty'];
const INSTRUMENTS = ['Bassoon', 'Cello', 'Flute', 'Harp', 'Horn', 'Oboe', 'Piccolo', 'Timpani', 'Tuba', 'Viola'];
const pick = (words: string[]): string => words[Math.floor(Math.random() * words.length)];

const name = element('#name') as HTMLInputElement;
const button = element('button');
name.value = `${pick(MOODS)} ${pick(INSTRUMENTS)}`;
let rank: { readonly worker: Worker; readonly id: string } | undefined;
let silence: ReturnType<typeof setTimeout> | undefined;

function setStatus(state: 'waiting' | 'training' | 'out', text: string): void {
  document.body.dataset.state = state;
  element('#status').textContent = text;
  button.textContent = state === 'out' ? 'Join' : 'Leave';
}

function introduce(): void {
  rank?.worker.postMessage({ key: location.hash.slice(1), id: rank.id, name: name.value } satisfies ToWorker);
}

function leave(why: string): void {
  clearTimeout(silence);
  rank?.worker.terminate();
  rank = undefined;
  setStatus('out', why);
}

function join(): void {
  const worker = new Worker(new URL('./worker.ts', import.meta.url), { type: 'module' });
  const id = crypto.getRandomValues(new Uint32Array(2)).join('-');
  rank = { worker, id };
  worker.onerror = (): void => leave('The worker could not be loaded. Is the server running?');
  worker.onmessage = ({ data }: MessageEvent<ToPage>): void => {
    if ('error' in data) return leave(data.error);
    if (document.body.dataset.state !== 'training') setStatus('training', 'This tab is training');
    draw(data.progress, id);
    clearTimeout(silence);
    silence = setTimeout(() => setStatus('waiting', 'Waiting for the server or for another tab…'), SILENCE_MS);
  };
  setStatus('waiting', 'Joining…');
  introduce();
}

name.oninput = introduce;
button.onclick = (): void => (rank === undefined ? join() : leave('This tab has left. The others go on.'));
// A link with another key differs only in its fragment, which loads no new page.
onhashchange = (): void => location.reload();
// The others would wait for a frozen tab until their timeout, so it leaves first.
document.addEventListener('freeze', () => {
  if (rank === undefined) return;
  leave('The browser has paused this tab.');
  document.addEventListener('resume', join, { once: true });
});
join();
