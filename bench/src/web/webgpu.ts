/** `webgpuDevice` beside the read-back and the `writeBuffer` that a user would write by hand. */
import { median } from '../running.js';
import { inChromium } from './chromium.js';
import type { Request, Samples } from './webgpu-page.js';

const rounded = (value: number): number => Number(value.toPrecision(3));

export async function compareWebGpu({ sizes, rounds }: Request): Promise<object[]> {
  const all = await inChromium<Samples[]>(new URL('./webgpu-page.js', import.meta.url), { sizes, rounds });
  return all.map(({ tutti, byHand, ...row }) => ({
    ...row,
    tuttiMs: rounded(median(tutti)),
    byHandMs: rounded(median(byHand)),
    ratio: rounded(median(tutti) / median(byHand)),
  }));
}
