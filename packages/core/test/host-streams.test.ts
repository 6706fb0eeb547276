// The stream from a launcher to an agent, into which another process writes heartbeats at any byte.
import { PassThrough } from 'node:stream';
import { expect, test } from 'vitest';
import { FrameReader, writeFrame } from '../dist/features/launch/node/hosts/frames.js';
import { HeartbeatFilter } from '../dist/features/launch/node/hosts/heartbeat.js';

const HEARTBEAT = Buffer.from(Array.from({ length: 16 }, (_, i) => 0x80 + 7 * i));
/** These hold newlines, and all but the end of a heartbeat. */
const MESSAGES = [{ text: 'a\nb' }, { bytes: Uint8Array.from(HEARTBEAT.subarray(0, -1)) }];

function framed(messages) {
  const stream = new PassThrough();
  for (const message of messages) writeFrame(stream, message);
  return stream.read();
}

test('every message arrives with its last byte, wherever heartbeats fall and however the stream is cut', () => {
  const whole = framed(MESSAGES);
  for (let at = 0; at <= whole.length; at++) {
    const stream = Buffer.concat([whole.subarray(0, at), HEARTBEAT, HEARTBEAT, whole.subarray(at)]);
    for (const length of [1, 3, 15, 16, 17, 1000]) {
      const [filter, reader, got] = [new HeartbeatFilter(HEARTBEAT), new FrameReader(), []];
      for (let from = 0; from < stream.length; from += length)
        for (const piece of filter.feed(stream.subarray(from, from + length))) got.push(...reader.feed(piece));
      expect(got).toEqual(MESSAGES);
    }
  }
});

test('stray text is an error, and is not waited on as the start of a long message', () => {
  const stream = Buffer.concat([framed(MESSAGES), Buffer.from('You have new mail.\n')]);
  expect(() => new FrameReader().feed(stream)).toThrow('something else has written');
});
