/** api-extractor's report of each entry point of some packages. */
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CompilerState, Extractor, ExtractorConfig, ExtractorLogLevel } from '@microsoft/api-extractor';
import type { Package, Target } from './packages.js';

export interface Report {
  /** Where it is committed. */
  readonly path: string;
  readonly text: string;
  /** The declarations of exports that have no doc comment. */
  readonly undocumented: readonly string[];
}

/** Generated, and compared with its headers by `codegen:check`. */
const UNREPORTED = './bindings';
const SILENT = { default: { logLevel: ExtractorLogLevel.None } };
/** They serve Tutti's own packages and promise nothing, so their reports leave out the types behind them. */
const INTERNAL = ['internal', 'launcher', 'host'];

/** Core has other types under the `node` condition, but they are a subset of these. */
function typesOf(target: Target): string[] {
  return typeof target === 'object' && typeof target.types === 'string' ? [target.types] : [];
}

function configure(folder: string, name: string, file: string, scratch: string): ExtractorConfig {
  return ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: join(folder, 'package.json'),
    configObject: {
      projectFolder: folder,
      mainEntryPointFilePath: join(folder, file),
      newlineKind: 'lf',
      compiler: {
        overrideTsconfig: {
          compilerOptions: { module: 'nodenext', lib: ['esnext', 'dom'], types: ['node'], skipLibCheck: true },
          files: [join(folder, file)],
        },
      },
      apiReport: {
        enabled: true,
        reportFileName: name,
        reportFolder: scratch,
        reportTempFolder: join(scratch, 'fresh'),
        // A type that an export mentions is part of the surface, named or not.
        includeForgottenExports: !INTERNAL.includes(name),
      },
      messages: { extractorMessageReporting: SILENT, tsdocMessageReporting: SILENT, compilerMessageReporting: SILENT },
    },
  });
}

export function reportsOf(packages: readonly Package[]): Report[] {
  const scratch = mkdtempSync(join(tmpdir(), 'tutti-api-'));
  try {
    const entries = packages.flatMap(({ folder, manifest }) =>
      Object.entries(manifest.exports)
        .filter(([subpath]) => subpath !== UNREPORTED)
        .flatMap(([subpath, target]) =>
          typesOf(target).map((file) => [subpath.slice(2).replaceAll('/', '-') || 'index', file]),
        )
        .map(([name, file]) => ({ folder, file: `${name}.api.md`, config: configure(folder, name, file, scratch) })),
    );
    // One program for all of them, as making it takes most of the time.
    const additionalEntryPoints = entries.map(({ config }) => config.mainEntryPointFilePath);
    const compilerState = CompilerState.create(entries[0].config, { additionalEntryPoints });
    return entries.map(({ folder, file, config }) => {
      Extractor.invoke(config, { compilerState, localBuild: true, messageCallback: (note) => (note.handled = true) });
      const text = readFileSync(join(scratch, 'fresh', file), 'utf8');
      const undocumented = [...text.matchAll(/^\/\/ @.*\(undocumented\)\n(export (?:\w+ )*\w+)/gm)].map((m) => m[1]);
      return { path: join(folder, 'api', file), text, undocumented };
    });
  } finally {
    rmSync(scratch, { recursive: true });
  }
}
