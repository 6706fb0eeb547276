// Node for arm64 Linux, under QEMU.
import { arm64 } from './systems/emulators.js';
import { systemTests } from './systems/tests.js';

/** Emulated code is some fifteen times slower, so the scenarios that make the most calls run only as threads. */
const LONGEST =
  'lengths around|2,500,000|flood|each algorithm|dtype|random programs|batches|many rounds|more communicators';

systemTests(arm64(), {
  suites: {
    threads: { flags: ['-n', '2'], least: 150 },
    processes: { flags: ['-n', '2', '--skip', LONGEST], least: 110 },
  },
  whyNoAddon: (name) => `the addon of ${name} cannot be loaded: there is no prebuilt one for linux-arm64.*build:addon`,
});
