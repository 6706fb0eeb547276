import { bytesOf } from '../../data/arrays.js';
import {
  isInteger,
  rangeOf,
  type DType,
  type ElementType,
  type NarrowDType,
  type TypedArray,
} from '../../data/dtypes.js';
import { decode } from '../../data/narrow-floats.js';
import { Region } from '../../data/region.js';
import type { Steps } from '../../data/work.js';
import { DriverBuffer } from '../../device/base-device.js';
import { isDeviceBuffer, openBuffer } from '../../device/regions.js';
import { invalid } from '../../errors.js';
import { Reduction } from '../../data/ops/reduction.js';
import { show } from '../../wording.js';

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
  /** The scalar, where it is outside host memory. */
  readonly region: Region | undefined;
  /**
   * A scalar that is a number is kept in `bits`, in the accumulator's type. One in a buffer is in `element`, which is
   * that buffer or, for a device, the copy that was last fetched.
   */
  private readonly bits: Uint8Array | undefined;
  private readonly element: TypedArray | undefined;
  private readonly storage: DriverBuffer['storage'] | undefined;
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
    if (!isDeviceBuffer(scalar)) {
      this.bits = bitsOfNumber(type, scalar);
      return;
    }
    const elements = openBuffer('preMulSum', 'scalar', scalar);
    if (elements.length !== 1 || scalar.dtype !== type.name) {
      throw invalid(`preMulSum: \`scalar\` must hold one ${type.name}, but holds ${scalar.length} ${scalar.dtype}.`);
    }
    this.region = elements instanceof Region ? elements : undefined;
    this.element = elements instanceof Region ? new type.Array(1) : elements;
    this.storage = scalar instanceof DriverBuffer ? scalar.storage : undefined;
    this.storage?.retain();
  }

  /** Whether the scalar is a number, and not a buffer that an earlier call may still write. */
  get isConstant(): boolean {
    return this.bits !== undefined;
  }

  override misfit(type: ElementType): string | undefined {
    return type === this.type ? undefined : `this preMulSum was made for ${this.dtype}, but the data is ${type.name}.`;
  }

  checkUsable(where: string, owner: object): void {
    if (owner !== this.owner)
      throw invalid(`${where}: \`op\` belongs to another communicator. Make one with its own preMulSum.`);
    if (this.disposal !== undefined) throw invalid(`${where}: \`op\` is disposed.`);
  }

  /** Reads a scalar that is outside host memory. */
  fetch(): Steps {
    return this.region!.load(0, this.element!);
  }

  /** Writes the scalar as it is now, in the accumulator's type, over the 8 bytes of `into`. */
  readScalar(into: Uint8Array): void {
    const { element, type } = this;
    if (element === undefined) into.set(this.bits!);
    else if (type.kind !== 'narrow') into.set(bytesOf(element));
    else into.set(bytesOf(decode(type.name as NarrowDType, element as Uint16Array)));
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
        this.storage?.release();
        resolve();
      };
      if (this.uses === 0) this.onUnused();
    });
    return this.disposal;
  }
}
