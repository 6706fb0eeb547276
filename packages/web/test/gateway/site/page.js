// What the tests use from inside the page.
import { runSuite } from '@tutti/conformance/suite';
import { init } from '@tutti/core';
import { gateway } from '@tutti/web';
import { describeError, takeSteps } from '../steps.js';

// A page that is served by plain HTTP from another machine has neither.
delete Crypto.prototype.randomUUID;
delete Navigator.prototype.locks;

Object.assign(globalThis, {
  init,
  gateway,
  runSuite,
  describeError,
  takeSteps: (url, options, afterCommit) =>
    takeSteps({ join: gateway(url), ...options }, afterCommit).catch(describeError),
  takeStepsInWorker(url) {
    const worker = new Worker(new URL('./worker.js', import.meta.url), { type: 'module' });
    globalThis.worker = worker;
    worker.postMessage(url);
    return new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data)));
  },
});
console.log('loaded');
