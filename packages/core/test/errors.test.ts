import { expect, test } from 'vitest';
import { fromRecord, reasonOf, toRecord, TuttiError } from '../dist/errors.js';

test("an error's reason leaves out its own code, and nothing else", () => {
  expect(reasonOf(new TuttiError('ERR_ABORTED', 'ERR_TIMEOUT: late'))).toBe('ERR_TIMEOUT: late');
  expect(reasonOf(new Error('ERR_MINE: not from Tutti'))).toBe('ERR_MINE: not from Tutti');
});

test('a message that the user has changed reaches another rank whole', () => {
  const error = new TuttiError('ERR_TIMEOUT', 'rank 1 is late.');
  expect(fromRecord(toRecord(error)).message).toBe(error.message);
  error.message = `In epoch 3: ${error.message}`;
  expect(fromRecord(toRecord(error)).message).toContain(error.message);
});
