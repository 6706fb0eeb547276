/**
 * The tools' part in `npm test`.
 *   fetch [release]  gets the tools of `npm test`, or those of `test:release` too. Under CI, it fails if one cannot be had.
 *   report [release] names those that could not, and says how to get them.
 *   lacks NAME...    succeeds if a check that needs these is to be skipped.
 */
import { forgetFailures } from './cache.js';
import { ALL_NEEDS, lacks, RELEASE_NEEDS, whyLacking, type Need } from './needs.js';

const [command, ...words] = process.argv.slice(2);

if (command === 'lacks') {
  if (lacks(...(words as Need[]))) console.log(`Skipped, since it needs ${words.join(', ')}.`);
  else process.exitCode = 1;
} else {
  if (command === 'fetch') forgetFailures();
  const wanted = ALL_NEEDS.filter((name) => words[0] === 'release' || !RELEASE_NEEDS.includes(name));
  const missing = wanted.flatMap((name) => {
    const why = whyLacking(name);
    return why === undefined ? [] : [`  ${name}: ${why.replaceAll('\n', '\n    ')}`];
  });
  if (missing.length > 0 && process.env.CI) {
    console.error(`Under CI nothing may be skipped, and these tools cannot be had:\n${missing.join('\n')}`);
    process.exitCode = 1;
  } else if (missing.length > 0 && command === 'report') {
    console.log(`The checks and tests that need these tools were skipped:\n${missing.join('\n')}`);
  }
}
