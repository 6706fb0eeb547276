/** The Nodes of other systems, and what runs them on Linux x86-64. */
import { readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CACHE, fillOnce } from './cache.js';
import { install } from './conda.js';
import { libraryPathOf, unpack } from './debian.js';
import { foreignFromNpm } from './npm.js';
import { ARM64_NODE, OTHER_SYSTEMS } from './pins.js';
import { run, writeWrapper } from './programs.js';

/** Wine takes a DLL in its own folder only if it has this mark, right after its DOS header. */
const BUILTIN_MARK = 'Wine builtin DLL'.padEnd(32, '\0');
const DOS_HEADER_BYTES = 64;

/** Returns a folder with the programs `wine` and `wineserver`. Whoever runs them sets WINEPREFIX. */
function wine(): string {
  const prefix = join(CACHE, 'debian-wine');
  const [programs, scripts] = [join(prefix, 'usr/lib/wine'), join(prefix, 'scripts')];
  fillOnce(prefix, () => {
    // Wine finds its libraries relative to itself, so they are fetched even if the system has them.
    unpack(['wine64', 'libwine', 'libz-mingw-w64'], prefix);
    // Debian adds zlib to Wine's DLLs in an install script, which unpacking does not run.
    const zlib = readFileSync(join(prefix, 'usr/x86_64-w64-mingw32/lib/zlib1.dll'));
    zlib.write(BUILTIN_MARK, DOS_HEADER_BYTES);
    writeFileSync(join(prefix, 'usr/lib/x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll'), zlib);
    // Debian's `wineserver` is a script that looks for the real one under /usr.
    rmSync(join(programs, 'wineserver'));
    symlinkSync('wineserver64', join(programs, 'wineserver'));
    const env = { LD_LIBRARY_PATH: libraryPathOf(prefix) };
    writeWrapper(join(scripts, 'wine'), join(programs, 'wine64'), env);
    writeWrapper(join(scripts, 'wineserver'), join(programs, 'wineserver64'), env);
    run(join(scripts, 'wine'), '--version');
  });
  return scripts;
}

/** Returns a program that runs an arm64 executable, and the ones that it starts in turn, with no help from the kernel. */
function qemu(): string {
  const prefix = install('qemu', OTHER_SYSTEMS.qemu);
  const libraries = install('The C++ library for arm64', OTHER_SYSTEMS['arm64 libraries']);
  const emulator = join(prefix, 'bin/qemu-execve-aarch64');
  const folder = join(prefix, 'scripts');
  fillOnce(folder, () =>
    writeWrapper(join(folder, 'qemu'), emulator, {
      QEMU_EXECVE: emulator,
      QEMU_LD_PREFIX: join(prefix, 'aarch64-conda-linux-gnu/sysroot'),
      QEMU_SET_ENV: `LD_LIBRARY_PATH=${join(libraries, 'lib')}`,
    }),
  );
  return join(folder, 'qemu');
}

/** How to get each of these tools. */
export const EMULATION = {
  wine,
  qemu,
  'windows node': (): string => join(install('Node for Windows', OTHER_SYSTEMS['windows node']), 'node.exe'),
  'arm64 node': (): string => join(foreignFromNpm(ARM64_NODE.name, ARM64_NODE.version), 'bin/node'),
};
