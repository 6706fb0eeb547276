/** Made-up documents, and a vector for any text. A real service would load its own, and use a model. */
export const DIMENSIONS = 128;

const WORDS = [
  'quiet bright ancient narrow frozen golden hollow restless distant tiny wild broken',
  'red green blue amber violet grey white black silver copper',
  'harbour orchard violin lantern glacier meadow engine library falcon bridge market tower',
  'sings sleeps burns wanders waits shines falls grows',
  'north south east west uphill downstream indoors overseas',
].map((line) => line.split(' '));

export const DOCUMENTS = WORDS.reduce((count, words) => count * words.length, 1);

export function documentAt(id: number): string {
  return WORDS.map((words) => {
    const word = words[id % words.length];
    id = Math.floor(id / words.length);
    return word;
  }).join(' ');
}

/** Counts a text's runs of three letters, by their hashes, and scales the counts to length 1. */
export function embed(text: string): Float32Array {
  const [vector, padded] = [new Float32Array(DIMENSIONS), ` ${text.toLowerCase().trim()} `];
  for (let i = 0; i + 2 < padded.length; i++) {
    const run = padded.charCodeAt(i) * 65_599 ** 2 + padded.charCodeAt(i + 1) * 65_599 + padded.charCodeAt(i + 2);
    vector[(Math.imul(run, 0x9e3779b1) >>> 16) % DIMENSIONS]++;
  }
  const length = Math.hypot(...vector) || 1;
  return vector.map((count) => count / length);
}
