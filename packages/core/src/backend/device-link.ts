/** The part of a link that holds and moves device memory. */
import type { Device } from '../device/device.js';

export interface DeviceLink {
  /** `comm.device`. */
  readonly device: Device;
}
