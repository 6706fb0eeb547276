import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

const ALL = ['{packages,tools}/*/test/**/*.test.ts', '{bench,examples}/test/**/*.test.ts'];
/** `npm run test:release` runs these files and no others, by `--mode release`. */
const RELEASE = ALL.map((pattern) => pattern.replace('*.test.ts', '*.release.test.ts'));
/** These mostly wait, and check how soon a failure is noticed. They share the machine only with each other, three at a time. */
const WAITING = [
  'tools/conformance/test/{defaults,elastic,faults,growing,hosts,identity,kills,late-ranks,launchers,paused,pool-traffic,pools,progress-thread,rendezvous,ssh,stalls,starting,strangers,trace,two-level}.test.ts',
  'packages/cli/test/{manners,run}.test.ts',
  'packages/core/test/windows.test.ts',
  'packages/native-cuda/test/{faults,hazards,lending}.test.ts',
  'packages/shm/test/shm.test.ts',
  'packages/ucx/test/backend.test.ts',
];

/** These share one installation of the tarballs, which is made only if one of them is to run. */
const PACKAGING = 'tools/packaging/test/*.test.ts';
const INSTALLED = { name: 'packaging', globalSetup: 'tools/packaging/test/install-once.js' };

const LONG =
  /\/(bench|browser|examples|faults|huge|kills|late-ranks|memory|older-ucx|progress|runtimes|strangers|suite)\.(release\.)?test/;

/** Vitest starts the largest files first. These are short files that take longest, and would end up running alone. */
class LongFirst extends BaseSequencer {
  async sort(files) {
    const rank = ({ project, moduleId }) => 2 * project.config.sequence.groupOrder - Number(LONG.test(moduleId));
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

// Node reads these certificates whenever it starts, which can take longer than all the rest, and the tests start thousands of
// ranks. Only the tests that install packages need them.
if (process.env.NODE_EXTRA_CA_CERTS) process.env.TUTTI_TEST_CA_CERTS = process.env.NODE_EXTRA_CA_CERTS;
delete process.env.NODE_EXTRA_CA_CERTS;

export default defineConfig(({ mode }) => ({
  test: {
    sequence: { sequencer: LongFirst },
    // Each test starts several ranks.
    maxWorkers: 2,
    testTimeout: 120_000,
    // Many tests stall a collective on purpose.
    execArgv: ['--disable-warning=TuttiWarning'],
    // The built packages run as Node loads them, as they do in the ranks' own threads.
    server: { deps: { external: [/\/dist\//] } },
    projects:
      mode === 'release'
        ? [
            { extends: true, test: { name: 'release', include: RELEASE, exclude: [PACKAGING] } },
            { extends: true, test: { ...INSTALLED, include: ['tools/packaging/test/*.release.test.ts'] } },
          ]
        : [
            { extends: true, test: { name: 'waiting', include: WAITING, maxWorkers: 3, sequence: { groupOrder: 1 } } },
            {
              extends: true,
              test: {
                name: 'working',
                include: ALL,
                exclude: [...WAITING, ...RELEASE, PACKAGING],
                sequence: { groupOrder: 2 },
              },
            },
            {
              extends: true,
              test: { ...INSTALLED, include: [PACKAGING], exclude: RELEASE, sequence: { groupOrder: 2 } },
            },
          ],
  },
}));
