/** The two `.wasm` files, in the order of the manifest's `embed`. They take turns in pieces, deflated and in base64. */
export const kernels: { readonly deflated: string; readonly lengths: readonly number[]; readonly pieceBytes: number };
