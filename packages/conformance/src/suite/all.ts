import { arithmetic } from './arithmetic.js';
import { arrays } from './arrays.js';
import { composed } from './composed.js';
import { compression } from './compression.js';
import { devices } from './devices.js';
import { errors } from './errors.js';
import { growing } from './growing.js';
import { grids } from './grids.js';
import { handles } from './handles.js';
import { layouts } from './layouts.js';
import { messages } from './messages.js';
import { neighbours } from './neighbours.js';
import { probe } from './probe.js';
import { randomPrograms } from './random-programs.js';
import { repeats } from './repeats.js';
import { room } from './room.js';
import type { Scenarios } from './scenario.js';
import { sendRecv } from './send-recv.js';
import { services } from './services.js';
import { shortPath } from './short-path.js';
import { shuffle } from './shuffle.js';
import { values } from './values.js';
import { windows } from './windows.js';

/** Every scenario, in the order in which they run. */
export const SCENARIOS: Scenarios = {
  ...layouts,
  ...arithmetic,
  ...messages,
  ...sendRecv,
  ...probe,
  ...composed,
  ...growing,
  ...values,
  ...shuffle,
  ...room,
  ...handles,
  ...repeats,
  ...shortPath,
  ...randomPrograms,
  ...errors,
  ...windows,
  ...arrays,
  ...neighbours,
  ...grids,
  ...services,
  ...devices,
  ...compression,
};
