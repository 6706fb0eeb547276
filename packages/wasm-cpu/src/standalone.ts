/** `@tutti/wasm-cpu/standalone`: what `launch` starts ranks from in a bundle. It is not for programs. */

/** Core's program for a rank, with this package, as CommonJS in Brotli and base64. The build writes it. */
export declare const rankModule: string;
