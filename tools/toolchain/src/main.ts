/**
 * The tools' part in `npm test`.
 *   fetch            gets every tool that can be had. Under CI, it fails if one cannot.
 *   report           names those that could not, and says how to get them.
 *   lacks NAME...    succeeds if a check that needs these is to be skipped.
 */
import { forgetFailures } from './cache.js';
import { ALL_NEEDS, lacks, whyLacking, type Need } from './needs.js';

const [command, ...names] = process.argv.slice(2) as [string, ...Need[]];

if (command === 'lacks') {
  if (lacks(...names)) console.log(`Skipped, since it needs ${names.join(', ')}.`);
  else process.exitCode = 1;
} else {
  if (command === 'fetch') forgetFailures();
  const missing = ALL_NEEDS.flatMap((name) => {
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
