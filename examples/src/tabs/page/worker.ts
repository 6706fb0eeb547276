/** A tab's rank. It is a worker, so that the page stays quick and a hidden tab's slow timers hold nobody up. */
import { gateway } from '@tutti/web';
import type { Digit } from '../../mnist/digits.js';
import type { Progress } from '../progress.js';
import { train } from '../training.js';

/** The page sends this to start the worker, and again whenever the name changes. */
export interface ToWorker {
  readonly key: string;
  readonly id: string;
  readonly name: string;
}
export type ToPage = { readonly progress: Progress } | { readonly error: string };

interface Share {
  readonly share: number;
  readonly digits: { label: number; where: number[]; ink: number[] }[];
}

const tell = (message: ToPage): void => postMessage(message);
let latest: ToWorker | undefined;

async function join({ key, id }: ToWorker): Promise<void> {
  const query = new URLSearchParams({ key }).toString();
  const response = await fetch(`/share?${query}`).catch(() => undefined);
  if (response === undefined) throw new Error('The server does not answer.');
  if (!response.ok) throw new Error('This link has no valid key. Open the one that the server has printed.');
  const { share, digits } = (await response.json()) as Share;
  await train(
    { join: gateway(`/tutti?${query}`) },
    {
      digits: digits.map((one): Digit => ({
        ...one,
        where: Uint16Array.from(one.where),
        ink: Float32Array.from(one.ink),
      })),
      describe: () => ({ tab: { id, share, name: latest!.name } }),
      show: (progress) => tell({ progress }),
    },
  );
}

onmessage = ({ data }: MessageEvent<ToWorker>): void => {
  if (latest === undefined) join(data).catch((error: Error) => tell({ error: error.message }));
  latest = data;
};
