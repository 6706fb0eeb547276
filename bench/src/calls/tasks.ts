/** What the pools run. Tutti passes a communicator first, and Piscina and Tinypool only the argument. */
export function empty(): void {}

export const lastOf = (_: unknown, data: Float32Array): number => data[data.length - 1];
export const lastOfTask = (data: Float32Array): number => data[data.length - 1];
