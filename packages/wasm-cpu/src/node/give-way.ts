/**
 * `sched_yield`, which Node has only as part of WASI. Handing a core to a rank that needs it takes a tenth of the time of
 * sleeping and being woken.
 */
import { createRequire } from 'node:module';

function load(): (() => void) | undefined {
  // eslint-disable-next-line @typescript-eslint/unbound-method -- it is only put back
  const { emitWarning } = process;
  // Node warns that WASI is experimental, which is no concern of a program that never asked for it.
  process.emitWarning = (): void => undefined;
  try {
    const { WASI } = createRequire(import.meta.url)('node:wasi') as typeof import('node:wasi');
    const wasi = new WASI({ version: 'preview1' });
    wasi.initialize({ exports: { memory: new WebAssembly.Memory({ initial: 1, maximum: 1 }) } });
    const giveWay = wasi.wasiImport.sched_yield as () => number;
    return giveWay() === 0 ? giveWay : undefined;
  } catch {
    return undefined;
  } finally {
    process.emitWarning = emitWarning;
  }
}

let loaded: { readonly giveWay: (() => void) | undefined } | undefined;

/** Nothing where the runtime lacks it. Ranks then sleep instead. */
export const findGiveWay = (): (() => void) | undefined => (loaded ??= { giveWay: load() }).giveWay;
