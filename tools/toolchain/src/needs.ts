/** Everything that the checks and the tests need beyond npm's packages, and how each is got. */
import { join } from 'node:path';
import { install, provide } from './conda.js';
import { fromDebian } from './debian.js';
import { EMULATION } from './emulators.js';
import { libraryFromNpm, programFromNpm } from './npm.js';
import { NVIDIA_TOOLS } from './nvidia.js';
import {
  BUILD_TOOLS,
  LIBRARIES,
  NPM_LIBRARIES,
  NPM_RUNTIMES,
  OPENSSH,
  PINS,
  RUNTIMES,
  SAFETENSORS,
  type Packages,
} from './pins.js';
import { addToPath, onPath, run } from './programs.js';

/** Returns the tool's program or folder, or throws an error that says how to get it. */
type Getter = () => string;

function withAdvice(advice: string, get: Getter): Getter {
  return () => {
    try {
      return get();
    } catch (cause) {
      throw new Error(`${advice}\n${(cause as Error).message}`);
    }
  };
}

function linuxOnly(): void {
  if (process.platform !== 'linux') throw new Error('It runs only on Linux.');
}

function compiler(): string {
  linuxOnly();
  for (const [name, pin] of Object.entries(BUILD_TOOLS))
    if (!pin.programs.every((program) => onPath(program))) addToPath(join(install(name, pin), 'bin'));
  return onPath('c++')!;
}

function chromium(): string {
  const program =
    process.env.TUTTI_TEST_CHROMIUM ??
    onPath('chromium', 'chromium-browser', 'google-chrome') ??
    join(fromDebian('chromium', ['lib/chromium/chromium']), 'chromium');
  run(program, '--version');
  return program;
}

function namespaces(): string {
  linuxOnly();
  if (!onPath('ip') || !onPath('ss')) addToPath(fromDebian('iproute2', ['bin/ip', 'bin/ss']));
  if (!onPath('unshare') || !onPath('nsenter')) addToPath(fromDebian('util-linux', ['bin/unshare', 'bin/nsenter']));
  run('unshare', ...(process.getuid?.() === 0 ? [] : ['--map-root-user']), '--net', 'ip', 'link', 'set', 'lo', 'up');
  return onPath('ip')!;
}

/** Returns util-linux's `script`, which runs a command on a terminal of its own. */
function terminal(): string {
  linuxOnly();
  return onPath('script') ?? join(fromDebian('bsdutils', ['bin/script']), 'script');
}

function each<Name extends string, Pin>(
  pins: Record<Name, Pin>,
  get: (name: Name, pin: Pin) => string,
): Record<Name, Getter> {
  const getters = Object.entries<Pin>(pins).map(([name, pin]) => [name, (): string => get(name as Name, pin)]);
  return Object.fromEntries(getters) as Record<Name, Getter>;
}

const NEEDS = {
  compiler,
  terminal: withAdvice("Put util-linux's script on PATH.", terminal),
  chromium: withAdvice('Put chromium on PATH, or its path in TUTTI_TEST_CHROMIUM.', chromium),
  namespaces: withAdvice(
    'Install iproute2 and util-linux, and allow unprivileged user namespaces or run as root.',
    namespaces,
  ),
  safetensors: (): string => join(install('safetensors', SAFETENSORS), 'bin', 'python'),
  openssh: (): string => join(install('OpenSSH', OPENSSH), 'bin'),
  ...each(PINS, (name) => provide(name).program),
  ...each<keyof typeof LIBRARIES | keyof typeof NVIDIA_TOOLS, Packages>(
    { ...LIBRARIES, ...NVIDIA_TOOLS },
    (name, pin) => {
      linuxOnly();
      return install(name, pin);
    },
  ),
  ...each<keyof typeof RUNTIMES, Packages>(RUNTIMES, (name, pin) => join(install(name, pin), 'bin', 'node')),
  ...each(NPM_RUNTIMES, programFromNpm),
  ...each(NPM_LIBRARIES, libraryFromNpm),
  ...each(EMULATION, (_, get) => {
    if (process.platform !== 'linux' || process.arch !== 'x64') throw new Error('It runs only on Linux x86-64.');
    return get();
  }),
};

export type Need = keyof typeof NEEDS;
export const ALL_NEEDS = Object.keys(NEEDS) as Need[];
/** The tools that only `npm run test:release` uses, which `npm test` does not fetch. */
export const RELEASE_NEEDS: readonly Need[] = [
  'oldest ucx',
  'ucx 1.18',
  'older nccl',
  ...(Object.keys({ ...RUNTIMES, ...NPM_RUNTIMES, ...EMULATION }) as Need[]),
];

const found = new Map<Need, string>();

/** Returns a tool's program or folder, fetching it if need be. The compiler's and the namespaces' programs are then on PATH. */
export function need(name: Need): string {
  if (!found.has(name)) found.set(name, NEEDS[name]());
  return found.get(name)!;
}

/** Returns nothing if the tool can be had here, and otherwise the reason, with advice. */
export function whyLacking(name: Need): string | undefined {
  if (!Object.hasOwn(NEEDS, name)) throw new TypeError(`There is no tool named ${name}.`);
  try {
    need(name);
    return undefined;
  } catch (error) {
    return (error as Error).message;
  }
}

/** Whether to skip what needs these tools. Under CI nothing is skipped, so that a missing tool fails its test. */
export const lacks = (...names: Need[]): boolean =>
  names.some((name) => whyLacking(name) !== undefined) && !process.env.CI;
