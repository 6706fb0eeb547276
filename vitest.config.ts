import { defineConfig } from 'vitest/config';

const ALL = ['{packages,tools}/*/test/**/*.test.ts', '{bench,examples}/test/**/*.test.ts'];
/** These mostly wait, and check how soon a failure is noticed. They share the machine only with each other. */
const WAITING = [
  'tools/conformance/test/{faults,hosts,kills,launchers,programs,rendezvous,starting,strangers,trace}.test.ts',
  'packages/cli/test/run.test.ts',
  'packages/core/test/windows.test.ts',
  'packages/native-cuda/test/faults.test.ts',
  'packages/ucx/test/backend.test.ts',
];

export default defineConfig({
  test: {
    // Each test starts several ranks.
    maxWorkers: 2,
    testTimeout: 120_000,
    // Many tests stall a collective on purpose.
    execArgv: ['--disable-warning=TuttiWarning'],
    // The built packages run as Node loads them, as they do in the ranks' own threads.
    server: { deps: { external: [/\/dist\//] } },
    projects: [
      { extends: true, test: { name: 'waiting', include: WAITING, sequence: { groupOrder: 1 } } },
      { extends: true, test: { name: 'working', include: ALL, exclude: WAITING, sequence: { groupOrder: 2 } } },
    ],
  },
});
