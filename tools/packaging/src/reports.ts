/** api-extractor's report of each entry point of some packages. */
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import {
  CompilerState,
  Extractor,
  ExtractorConfig,
  ExtractorLogLevel,
  type ExtractorMessage,
} from '@microsoft/api-extractor';
import type { Package, Target } from './packages.js';

export interface Report {
  /** Where it is committed. */
  readonly path: string;
  readonly text: string;
  /** The exports that have no doc comment and, in a public entry point, the members that have none. */
  readonly undocumented: readonly string[];
  /** The types that a public entry point mentions, and that no public entry point of its package exports. */
  readonly unexported: readonly string[];
}

/** Generated, and compared with its headers by `codegen:check`. */
const UNREPORTED = './bindings';
const SILENT = { default: { logLevel: ExtractorLogLevel.None } };
/** Entry points and whole packages that serve only Tutti's own packages. They need not export the types behind them. */
const INTERNAL_ENTRIES = ['internal', 'checkpointing', 'gateway', 'launcher', 'progress', 'host', 'standalone'];
const INTERNAL_PACKAGES = ['shm', 'native-runtime'];

interface Entry {
  readonly folder: string;
  /** The name of its report. */
  readonly name: string;
  /** Its declaration file. */
  readonly file: string;
  readonly isPublic: boolean;
}

/** Core's types under the `node` condition are a subset of its others, and web's a superset. The larger set is reported. */
function typesOf(target: Target, packageName: string): string[] {
  if (packageName === 'web' && typeof target === 'object' && 'node' in target) return typesOf(target.node, packageName);
  return typeof target === 'object' && typeof target.types === 'string' ? [target.types] : [];
}

function entriesOf({ name: packageName, folder, manifest }: Package): Entry[] {
  return Object.entries(manifest.exports)
    .filter(([subpath]) => subpath !== UNREPORTED)
    .flatMap(([subpath, target]) => {
      const name = subpath.slice(2).replaceAll('/', '-') || 'index';
      const isPublic = !INTERNAL_ENTRIES.includes(name) && !INTERNAL_PACKAGES.includes(packageName);
      return typesOf(target, packageName).map((file) => ({ folder, name, file, isPublic }));
    });
}

function configure({ folder, name, file, isPublic }: Entry, scratch: string): ExtractorConfig {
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
        // These are types that another entry point exports, and they are part of this one's surface too.
        includeForgottenExports: isPublic,
      },
      messages: { extractorMessageReporting: SILENT, tsdocMessageReporting: SILENT, compilerMessageReporting: SILENT },
    },
  });
}

/** The names that an entry point's report lists as exported. */
const exportsIn = (text: string): string[] =>
  [...text.matchAll(/^export (?:declare |abstract |const )*\w+ (\w+)/gm)].map(([, name]) => name);

/** The declarations that a report marks as undocumented. Members are indented, and are left out unless asked for. */
function undocumentedIn(text: string, withMembers: boolean): string[] {
  const found: string[] = [];
  let owner = '';
  let isUndocumented = false;
  for (const line of text.split('\n')) {
    if (line.trim().startsWith('//')) {
      isUndocumented ||= line.includes('(undocumented)');
      continue;
    }
    const exported = /^export (?:\w+ )*\w+/.exec(line)?.[0];
    if (/^\w/.test(line)) owner = exported ?? '';
    if (isUndocumented && exported !== undefined) found.push(exported);
    else if (isUndocumented && withMembers && owner !== '') found.push(`${owner} { ${line.trim()} }`);
    isUndocumented = false;
  }
  return found;
}

export function reportsOf(packages: readonly Package[]): Report[] {
  const scratch = mkdtempSync(join(tmpdir(), 'tutti-api-'));
  try {
    const entries = packages.flatMap(entriesOf);
    const configs = entries.map((entry) => configure(entry, scratch));
    // One program serves all of them, as making it takes most of the time.
    const additionalEntryPoints = configs.map((config) => config.mainEntryPointFilePath);
    const compilerState = CompilerState.create(configs[0], { additionalEntryPoints });
    const extracted = entries.map((entry, i) => {
      const forgotten = new Set<string>();
      const messageCallback = (message: ExtractorMessage): void => {
        message.handled = true;
        if (message.messageId === 'ae-forgotten-export') forgotten.add(/"(.+?)"/.exec(message.text)![1]);
      };
      Extractor.invoke(configs[i], { compilerState, localBuild: true, messageCallback });
      return { ...entry, forgotten, text: readFileSync(join(scratch, 'fresh', `${entry.name}.api.md`), 'utf8') };
    });
    return extracted.map(({ folder, name, isPublic, forgotten, text }) => {
      const siblings = extracted.filter((other) => other.folder === folder && other.isPublic);
      const exported = new Set(siblings.flatMap((other) => exportsIn(other.text)));
      // The compiler makes up `X_base` for the expression that a class X extends.
      const isMissing = (type: string): boolean => !exported.has(type.replace(/_base$/, ''));
      return {
        path: join(folder, 'api', `${name}.api.md`),
        text,
        undocumented: undocumentedIn(text, isPublic),
        unexported: isPublic ? [...forgotten].filter(isMissing) : [],
      };
    });
  } finally {
    rmSync(scratch, { recursive: true });
  }
}
