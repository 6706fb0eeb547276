import { homedir } from 'node:os';
import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { INIT_OPTIONS } from '../dist/membership/options.js';
import { readSettings } from '../dist/membership/settings.js';
import { byteSize, choice, integer, LIMIT, SECONDS, SWITCH, TIMEOUT } from '../dist/values.js';

afterEach(() => vi.unstubAllEnvs());

const typings = (text) => [text, text.toUpperCase(), ` ${text} `, `${text}\r`, `\t${text}\r\n`];

test.each([
  [
    'a timeout',
    TIMEOUT,
    90_000,
    ['90000', '90_000', '9e4', '90000ms', '90s', '90 Seconds', '1.5m', '1m30s', '1 min 30 sec', '.025h'],
  ],
  ['a timeout with a fraction', TIMEOUT, 1100, ['1.1s']],
  ['no timeout', TIMEOUT, Infinity, ['inf', 'Infinity']],
  ['seconds', SECONDS, 500, ['0.5', '.5', '500ms', '0.5s']],
  ['no seconds', SECONDS, 0, ['0', '0s']],
  [
    'a size',
    byteSize(''),
    2 ** 26,
    ['64M', '64MiB', '64mb', '64 mi', '65536k', '0.0625G', '67_108_864', '67108864B', '67108864 bytes'],
  ],
  ['a size that is rounded', byteSize(''), 107_374_182, ['0.1g']],
  ['an integer', integer(1, 1024), 1000, ['1000', '01000', '+1000', '1_000', '1e3']],
  ['no limit', LIMIT, Infinity, ['inf', 'infinity']],
  ['on', SWITCH, true, ['1', 'true', 'yes', 'y', 'on']],
  ['off', SWITCH, false, ['0', 'false', 'no', 'n', 'off']],
  ['a name', choice(['ring', 'rs-ag']), 'rs-ag', ['rs-ag', 'rs_ag', 'RsAg']],
])('%s is read as people type it', (_, kind, value, texts) => {
  for (const given of [value, ...texts.flatMap(typings)]) expect([given, kind.read(given)]).toEqual([given, value]);
});

test.each([
  [
    'a timeout',
    TIMEOUT,
    ['0', '0s', '-1', '-1s', 's', '30x', '30 30', '1m30', '1,5s', '30us', 'infs', 'NaN', '30s.', 0, true],
  ],
  ['a size', byteSize('', 1, 2 ** 32), ['M', '-1', '1.5', '64Q', '1,5M', '64ib', '0', '5G', 'inf', 1.5]],
  ['an integer', integer(1, 8), ['0', '9', '1.5', '2x', '1 2', '0x2', 'inf', 9, 1.5, true]],
  ['a limit', LIMIT, ['-1', '1.5', -Infinity]],
  ['a switch', SWITCH, ['2', 'maybe', 'onoff', 2]],
  ['a name', choice(['threads']), ['thread', 'threads2', 0]],
])('what is not %s is refused', (_, kind, values) => {
  for (const given of [...values, '', ' ', NaN, null, {}, ['1']])
    expect([given, kind.read(given)]).toEqual([given, undefined]);
});

// A launcher hands its options to its ranks as text.
test('any timeout reads back as it was written', () => {
  const property = fc.property(fc.double({ min: 1e-9, max: 1e30, noNaN: true }), (ms) => {
    expect(TIMEOUT.read(String(ms)) / ms).toBeCloseTo(1, 13);
  });
  fc.assert(property, { seed: 1 });
});

const settingsOf = (options) => readSettings('init', options, INIT_OPTIONS);

test.each([
  ['TUTTI_TIMEOUT_MS', 'timeoutMs', '30s', { timeoutMs: 30_000 }],
  ['TUTTI_TIMEOUT_MS', 'timeoutMs', '30', { timeoutMs: 30 }],
  ['TUTTI_JOIN_TIMEOUT_MS', 'joinTimeoutMs', '2m', { joinTimeoutMs: 120_000 }],
  ['TUTTI_HEAP_BYTES', 'heapBytes', '64mb', { heapBytes: 2 ** 26 }],
  ['TUTTI_BACKEND', 'backend', 'ucx, wasm_cpu,', { backends: ['ucx', 'wasm-cpu'] }],
  ['TUTTI_BACKEND', 'backend', 'auto', { backends: 'auto' }],
  ['TUTTI_NETWORK', 'network', 'trusted', { network: 'trusted' }],
  ['TUTTI_ELASTIC', 'elastic', 'yes', { elastic: true }],
  ['TUTTI_ELASTIC', 'elastic', 'off', { elastic: false }],
  ['TUTTI_JOIN', 'join', 'on', { join: true }],
  ['TUTTI_JOIN', 'join', 'auto', { join: 'auto' }],
])('%s and `%s` both take %j, and name themselves for a bad value', (variable, option, text, settings) => {
  for (const typed of typings(text)) expect(settingsOf({ [option]: typed })).toMatchObject(settings);
  expect(() => settingsOf({ [option]: 'soon' })).toThrow(new RegExp(`\`${option}\` must be .*soon`));
  for (const typed of typings(text)) {
    vi.stubEnv(variable, typed);
    expect(settingsOf()).toMatchObject(settings);
  }
  vi.stubEnv(variable, 'soon');
  expect(() => settingsOf()).toThrow(new RegExp(`\`${variable}\` must be .*soon`));
  expect(settingsOf({ [option]: text })).toMatchObject(settings);
});

test('the numbers of a rank, and a list of backends, may be text too', () => {
  const settings = settingsOf({ rank: '1\n', size: ' 2', gpu: '0', backend: [' UCX', 'Wasm-CPU\r'] });
  expect(settings).toMatchObject({ rank: 1, size: 2, gpu: 0, backends: ['ucx', 'wasm-cpu'] });
});

test('a path may begin at the home folder', () => {
  const folderOf = (text) => (vi.stubEnv('TUTTI_TRACE_DIR', text), settingsOf().traceFolder);
  expect([' ~/A b\r', '$HOME/A b', '${HOME}/A b'].map(folderOf)).toEqual(Array(3).fill(`${homedir()}/A b`));
  expect(['~', './~/a', '~a', '$HOMES/a', ' '].map(folderOf)).toEqual([
    homedir(),
    './~/a',
    '~a',
    '$HOMES/a',
    undefined,
  ]);
  expect(() => folderOf('~other/traces')).toThrow(/TUTTI_TRACE_DIR.*in full/);
});
