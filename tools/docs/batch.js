// Runs several samples in one job: `node batch.js <launch's options, with their URLs as data>`. It prints their errors last.
import { fileURLToPath } from 'node:url';
import { launch } from '@tutti/core';

export default async function runAll(world, urls) {
  const errors = {};
  for (const url of urls) {
    const comm = (globalThis.comm = await world.dup());
    try {
      // A sample may itself be a module for `launch`.
      await (await import(url)).default?.(comm);
    } catch (error) {
      errors[url] = `rank ${world.rank}: ${error.stack}`;
      comm.abort(error);
    }
    await comm.close();
  }
  return errors;
}

if (process.argv[1] === fileURLToPath(import.meta.url) && process.argv[2] !== undefined) {
  const ofRanks = await launch(new URL(import.meta.url), { ...JSON.parse(process.argv[2]), timeoutMs: 30_000 });
  console.log(`\n${JSON.stringify(Object.assign({}, ...ofRanks.reverse()))}`);
}
