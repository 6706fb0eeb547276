/** The two `.wasm` files, deflated and in base64, as the manifest's `embed` lists them. That takes a sixth of their size. */
export const sharedKernels: string;
export const unsharedKernels: string;
