import { bytesOf } from '../data/arrays.js';
import { isInteger, rangeOf, type DType, type ElementType, type NarrowDType } from '../data/dtypes.js';
import { decode } from '../data/narrow-floats.js';
import { HostBuffer } from '../device/host-device.js';
import { invalid } from '../errors.js';
import { show } from '../wording.js';
import { Reduction } from './reduction.js';

function bitsOfNumber(type: ElementType, scalar: unknown): Uint8Array {
  if (!isInteger(type)) {
    if (typeof scalar === 'number') return bytesOf((type.name === 'f64' ? Float64Array : Float32Array).of(scalar));
    throw invalid(`preMulSum: \`scalar\` must be a number or a DeviceBuffer for ${type.name}, but is ${show(scalar)}.`);
  }
  const [least, most] = rangeOf(type);
  const whole = typeof scalar === 'bigint' || Number.isSafeInteger(scalar) ? BigInt(scalar as number) : undefined;
  if (whole !== undefined && whole >= least && whole <= most) return bytesOf(BigInt64Array.of(whole));
  throw invalid(
    `preMulSum: \`scalar\` must be an integer from ${least} to ${most} for ${type.name}, but is ${show(scalar)}.`,
  );
}

export class PreMulSum extends Reduction {
  readonly dtype: DType;
  private readonly scalar: Uint8Array | HostBuffer;
  private uses = 0;
  private disposal: Promise<void> | undefined;
  private onUnused: (() => void) | undefined;

  /** `owner` is the communicator that the op belongs to. */
  constructor(
    readonly owner: object,
    private readonly type: ElementType,
    scalar: unknown,
  ) {
    super('preMulSum');
    this.dtype = type.name;
    if (!(scalar instanceof HostBuffer)) {
      this.scalar = bitsOfNumber(type, scalar);
      return;
    }
    if (scalar.open('preMulSum', 'scalar').length !== 1 || scalar.dtype !== type.name) {
      throw invalid(`preMulSum: \`scalar\` must hold one ${type.name}, but holds ${scalar.length} ${scalar.dtype}.`);
    }
    this.scalar = scalar;
    scalar.storage.retain();
  }

  override misfit(type: ElementType): string | undefined {
    return type === this.type ? undefined : `this preMulSum was made for ${this.dtype}, but the data is ${type.name}.`;
  }

  checkUsable(where: string, owner: object): void {
    if (owner !== this.owner)
      throw invalid(`${where}: \`op\` belongs to another communicator. Make one with its own preMulSum.`);
    if (this.disposal !== undefined) throw invalid(`${where}: \`op\` is disposed.`);
  }

  /** Writes the scalar as it is now, in the accumulator's type, over the 8 bytes of `into`. */
  readScalar(into: Uint8Array): void {
    const { scalar, type } = this;
    if (!(scalar instanceof HostBuffer)) into.set(scalar);
    else if (type.kind !== 'narrow') into.set(bytesOf(scalar.array));
    else into.set(bytesOf(decode(type.name as NarrowDType, scalar.array as Uint16Array)));
  }

  beginUse(): void {
    this.uses++;
  }

  endUse(): void {
    if (--this.uses === 0) this.onUnused?.();
  }

  dispose(): Promise<void> {
    this.disposal ??= new Promise((resolve) => {
      this.onUnused = (): void => {
        if (this.scalar instanceof HostBuffer) this.scalar.storage.release();
        resolve();
      };
      if (this.uses === 0) this.onUnused();
    });
    return this.disposal;
  }
}
