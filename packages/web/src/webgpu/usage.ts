/** The `GPUBufferUsage` flags. The standard fixes their values, and only a browser has them as a global. */
export const USAGE = { MAP_READ: 0x1, COPY_SRC: 0x4, COPY_DST: 0x8, STORAGE: 0x80 } as const;
