import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['{packages,tools}/*/test/**/*.test.ts', '{bench,examples}/test/**/*.test.ts'],
    // Each test starts several ranks, and some measure how long a failure takes to be noticed.
    fileParallelism: false,
    testTimeout: 120_000,
    // Many tests stall a collective on purpose.
    execArgv: ['--disable-warning=TuttiWarning'],
    // The built packages run as Node loads them, as they do in the ranks' own threads.
    server: { deps: { external: [/\/dist\//] } },
  },
});
