// Prints the report line by line, so that a run which is cut short has still said what it found.
import { homedir, hostname, tmpdir } from 'node:os';
import { beside } from '../worlds.js';

const DOUBLE =
  'THIS RAN AGAINST THE TEST DOUBLE, NOT A GPU. It shows nothing about hardware, and its speeds mean nothing.';
const MOST_LINES = 8;
const MOST_COLUMNS = 300;

const escaped = (text) => text.replace(/[^\w]/g, '\\$&');

/** Removes what could tell whose machine this is: folders, the names of the host and the user, addresses and GPUs' ids. */
export function scrub(text) {
  const folders = [beside('../../../..'), process.cwd(), homedir(), tmpdir()].filter(({ length }) => length > 1);
  // `root` is also a word of the errors, and names nobody.
  const names = [hostname(), hostname().split('.')[0], process.env.USER, process.env.LOGNAME].filter(
    (name) => name && name !== 'root',
  );
  // The known folders go first, because they may have spaces.
  return text
    .replace(new RegExp(folders.map(escaped).join('|'), 'g'), '/./')
    .replace(/(file:\/\/|(?<![\w.]))\/([^\s/'"()]*\/)+/g, '…/')
    .replace(new RegExp(`(?<!\\w)(${names.map(escaped).join('|')})(?!\\w)`, 'gi'), '<name>')
    .replace(/\b(?!127\.)(\d{1,3}\.){3}\d{1,3}\b|(?<![\w.:])([\da-f]{0,4}:){3,}[\da-f]{0,4}/gi, '<address>')
    .replace(/\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\b/gi, '<id>');
}

/** The start of a program's complaint and its end, without stack frames or progress lines. */
function shorten(detail) {
  const [, scenario] = [...detail.matchAll(/^SCENARIO (.*)$/gm)].at(-1) ?? [];
  const lines = detail.split('\n').filter((line) => !/^(\s*$|\s+at |SCENARIO )/.test(line));
  if (scenario !== undefined) lines.splice(1, 0, `in the scenario '${scenario}'`);
  if (lines.length > MOST_LINES) lines.splice(MOST_LINES / 2, lines.length - MOST_LINES, '…');
  return lines.map((line) => scrub(line).slice(0, MOST_COLUMNS));
}

export class Report {
  isOnDouble = false;
  #counts = { pass: 0, miss: 0, FAILED: 0, skipped: 0 };

  say(line) {
    console.log(line);
  }

  heading(title) {
    this.say(`\n${title}`);
  }

  warnOfDouble() {
    this.isOnDouble = true;
    this.say(DOUBLE);
  }

  /** `verdict` is `pass`, `miss`, `FAILED` or `skipped`, or empty for a figure that has no aim. */
  add(verdict, text, details = []) {
    if (verdict !== '') this.#counts[verdict]++;
    this.say(`  ${verdict.padEnd(8)} ${text}`);
    for (const line of details.slice(0, 3).flatMap(shorten)) this.say(`${' '.repeat(13)}${line}`);
    if (details.length > 3) this.say(`${' '.repeat(13)}and ${details.length - 3} more`);
  }

  /** Resolves to what `work` gives. If there is no time for it, or it throws, this reports that and resolves to nothing. */
  async attempt(what, budget, work) {
    if (budget.isSpent) return this.add('skipped', `${what}: out of time. Raise --minutes, or use --parts`);
    try {
      return await work();
    } catch (error) {
      const doubt = budget.isSpent ? ", as the run's time ran out. If it was only slow, raise --minutes" : '';
      return this.add('FAILED', what + doubt, [error.message]);
    }
  }

  /** Returns whether nothing failed. A speed that misses its aim is no failure. */
  finish(spentMs) {
    const { pass, miss, FAILED, skipped } = this.#counts;
    this.say(
      `\n${pass} passed, ${FAILED} failed, ${miss} missed, ${skipped} skipped, in ${Math.ceil(spentMs / 1000)} s.`,
    );
    if (this.isOnDouble) this.say(DOUBLE);
    return FAILED === 0;
  }
}
