import { execFileSync } from 'node:child_process';
import { appendFileSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { need } from '@tutti/toolchain';
import { expect } from 'vitest';
import { testWith } from '../../conformance/harness/needs.js';
import { node, scratchFolder } from '../../conformance/harness/processes.js';

const test = testWith('compiler', 'emscripten', 'older nccl', 'oldest ucx');
const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
const codegen = (...args) => node([join(ROOT, 'tools/codegen/dist/main.js'), ...args]).done;
const olderNccl = () => join(need('older nccl'), 'include');

test.each([
  ['nccl', 'native-cuda', olderNccl, 'NCCL_MINOR = 27'],
  ['ucp', 'ucx', () => join(need('oldest ucx'), 'include'), 'UCP_API_MINOR = 13'],
])(
  'another version of the %s header gives bindings that compile, and drift is noticed',
  async (name, folder, headers, version) => {
    const out = scratchFolder();
    const { status, stdout, stderr } = await codegen(name, '--headers', headers(), '--out', out);
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
    const [bound, current] = /(\d+) of (\d+)/.exec(stdout).slice(1);
    expect(bound / current).toBeGreaterThan(0.9);
    const generated = join(out, 'packages', folder);
    const constants = join(generated, 'src/generated', name, 'constants.ts');
    expect(readFileSync(constants, 'utf8')).toMatch(version);
    writeFileSync(join(generated, 'package.json'), '{ "type": "module" }');
    writeFileSync(join(generated, 'tsconfig.json'), JSON.stringify({ extends: join(ROOT, 'tsconfig.base.json') }));
    symlinkSync(join(ROOT, 'node_modules'), join(generated, 'node_modules'));
    execFileSync(join(ROOT, 'node_modules/.bin/tsc'), ['-p', generated, '--noEmit']);

    appendFileSync(constants, '\n');
    const checked = await codegen(name, '--headers', headers(), '--out', out, '--check');
    expect([checked.status, checked.stderr.trim().split('\n').slice(1)]).toEqual([
      1,
      [`  packages/${folder}/src/generated/${name}/constants.ts`],
    ]);
  },
);
