/** `@tutti/wasm-cpu/host`: the parts that Tutti's native backends build on. It is not for programs. */
export {};
