import { homedir } from 'node:os';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { formatAddress, isLoopback, parseRendezvous } from '../dist/transport/node/address.js';
import { MessageReader, writeMessage } from '../dist/membership/node/framing.js';

const parse = (text) => parseRendezvous(text, 'TUTTI_RENDEZVOUS');

describe('addresses', () => {
  test.each([
    ['::1', { host: '::1', port: 29500 }],
    ['[::1]:29501', { host: '::1', port: 29501 }],
    ['tcp://[fe80::1%Eth0]:80', { host: 'fe80::1%Eth0', port: 80 }],
    ['localhost', { host: 'localhost', port: 29500 }],
    ['TCP://Host:29500/', { host: 'host', port: 29500 }],
    [' 127.0.0.1:7 \r', { host: '127.0.0.1', port: 7 }],
    ['train-0.train.svc.', { host: 'train-0.train.svc.', port: 29500 }],
    ['FILE:///a b/c%20d#1%\r\n', { path: '/a b/c d#1%' }],
    ['file:/path', { path: '/path' }],
    [' File:/a,b/c#\r', { path: '/a,b/c#' }],
    ['file://localhost/path', { path: '/path' }],
    ...['file:~', 'file:/~', 'file://~', 'file:///~', 'file://$HOME', 'file://${HOME}'].map((start) => [
      `${start}/jobs/a%20b`,
      { path: `${homedir()}/jobs/a b` },
    ]),
    ['file:///data/~/$HOME', { path: '/data/~/$HOME' }],
    ['file:29501', { host: 'file', port: 29501 }],
  ])('%j is understood', (text, parsed) => {
    expect(parse(text)).toEqual(parsed);
  });

  test.each([
    '',
    'host:',
    'host:0',
    'host:65536',
    'host:8e1',
    ':80',
    '29500',
    '1.2.3.999',
    'http://host',
    'tcp://a@b:1',
    'tcp://host:1/x',
    'file://relative',
    'file:relative',
    'file:./relative',
    'file:../relative',
    'file:',
    'file:~',
    'file://~other/meet',
    'file:///folder/',
    '/path',
    '[::1',
  ])('%j is refused, naming its source', (text) =>
    expect(() => parse(text)).toThrow(/ERR_INVALID_ARGUMENT.*TUTTI_RENDEZVOUS/),
  );

  test('loopback is known by its spelling alone', () => {
    expect(['127.0.1.1', '::1', '::ffff:127.0.0.1', 'localhost'].filter((host) => !isLoopback(host))).toEqual([]);
    expect(['0.0.0.0', '::', '128.0.0.1', 'notlocalhost', 'localhost.example'].filter(isLoopback)).toEqual([]);
  });

  test('any address reads back as it was written', () => {
    const address = fc.record({
      host: fc.oneof(fc.ipV4(), fc.ipV6(), fc.domain()),
      port: fc.integer({ min: 1, max: 65535 }),
    });
    const property = fc.property(
      address,
      fc.constantFrom('', 'tcp://', ' TCP://'),
      fc.constantFrom('', '/', ' ', '\r'),
      (wanted, before, after) => {
        fc.pre(wanted.host.length < 250);
        expect(parse(before + formatAddress(wanted).toUpperCase() + after)).toEqual({ ...wanted });
      },
    );
    fc.assert(property, { seed: 5, numRuns: 500 });
  });

  test('any text gives a usable address or a clear error', () => {
    const piece = fc.oneof(
      fc.constantFrom('tcp://', 'file://', '[', ']', ':', '::', '/', '%', '1', 'a', '\n', '\0'),
      fc.string({ unit: 'binary', maxLength: 3 }),
    );
    const property = fc.property(fc.array(piece), (pieces) => {
      let parsed;
      try {
        parsed = parse(pieces.join(''));
      } catch (error) {
        return void expect(error.code).toBe('ERR_INVALID_ARGUMENT');
      }
      if ('path' in parsed) expect(parsed.path).toMatch(/^\/.*[^/]$/s);
      else expect(parse(formatAddress(parsed))).toEqual(parsed);
    });
    fc.assert(property, { seed: 6, numRuns: 5000 });
  });
});

describe("the rendezvous's messages", () => {
  test('survive any cutting of the stream', () => {
    const property = fc.property(fc.array(fc.jsonValue()), fc.integer({ min: 1, max: 50 }), (values, step) => {
      const stream = Buffer.concat(values.map((value) => writeMessage({ value })));
      const reader = new MessageReader(1e6);
      const messages = [];
      for (let at = 0; at < stream.length; at += step) messages.push(...reader.feed(stream.subarray(at, at + step)));
      expect(JSON.stringify(messages)).toBe(JSON.stringify(values.map((value) => ({ value }))));
    });
    fc.assert(property, { seed: 7, numRuns: 200 });
  });

  test('are refused from their length alone when too long', () => {
    expect(() => new MessageReader(100).feed(Uint8Array.of(255, 255, 255, 255))).toThrow(/limit/);
  });
});
