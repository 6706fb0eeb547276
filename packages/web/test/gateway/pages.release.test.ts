import { testWith } from '../../../../tools/conformance/harness/needs.js';
import { ALL } from '../../../../tools/conformance/test/suite.shared.js';
import { passesSuite, useChromium } from './pages.shared.js';

const startJob = useChromium();

testWith('chromium').each([
  ['share a heap', {}],
  ['share no heap', { TUTTI_SHARED_HEAP: '0' }],
])('two pages, and two processes that %s, pass the whole suite', { timeout: 600_000 }, (_, env) =>
  passesSuite(startJob, ALL, env),
);
