/** A file's bytes, in gzip and base64. */
declare module '*?gzip' {
  const text: string;
  export default text;
}

/** A module and its static imports as one CommonJS script, for a thread to evaluate. */
declare module '*?script' {
  const text: string;
  export default text;
}

/** As a script, with the modules that it imports lazily and the scripts of its own threads too. */
declare module '*?program' {
  const text: string;
  export default text;
}
