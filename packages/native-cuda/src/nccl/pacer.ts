import type { Completion } from '../gpu/completion.js';
import type { Stream } from '../gpu/stream.js';
import type { Program } from './local-group.js';

/** A step is about two launches. At most twice this many steps are ahead of the GPU. */
const STEPS_AHEAD = 128;

/** Keeps a stream's work well short of the driver's queue, of about a thousand launches, past which a launch blocks. */
export class Pacer {
  private steps = 0;
  private behind: Completion | undefined;

  constructor(readonly stream: Stream) {}

  *count(steps: number): Program {
    this.steps += steps;
    if (this.steps < STEPS_AHEAD) return;
    this.steps = 0;
    if (this.behind !== undefined) yield this.behind;
    this.behind = this.stream.mark();
  }
}
