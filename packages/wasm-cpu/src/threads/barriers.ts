/** The barriers within a staged call. Every rank of a communicator counts the same ones. */
import { Seat, type Board } from './board.js';
import { reaches } from './spin.js';

export class Barriers {
  /** How many this rank has come to. It wraps. */
  count = 0;
  /** Ranks below this one are known to have come to the last. */
  private waitingFor = 0;

  constructor(private readonly board: Board) {}

  arrive(): void {
    const { words, seats, rank } = this.board;
    this.count = (this.count + 1) | 0;
    this.waitingFor = 0;
    Atomics.store(words, seats[rank] + Seat.STEP, this.count);
    if (this.passed(1)) this.board.wakeOthers();
  }

  passed(looks: number): boolean {
    const { words, seats, size } = this.board;
    while (this.waitingFor < size && reaches(words, seats[this.waitingFor] + Seat.STEP, this.count, looks))
      this.waitingFor++;
    return this.waitingFor === size;
  }
}
