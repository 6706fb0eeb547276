// A test double of doors, whose lines run over the simulator's network.
import { platform } from '../../dist/node/platform.js';
import { localBootstraps } from '../../dist/start/bootstrap.js';
import { Line } from '../../dist/start/growth/line.js';
import { pause, untilAborted, within } from '../../dist/start/growth/timing.js';

/** The first `founders` ranks start the job. A newcomer knocks at the door that `pick` takes from those that are open. */
export function simulateDoors(sim, founders, pick, answerMs) {
  const [open, ends, bootstraps] = [new Map(), [], localBootstraps(founders)];
  const connect = (a, b) => {
    const end = (from, to, other) =>
      new Line({
        send(message) {
          const copy = structuredClone(message);
          sim.onMessage?.(from, message.type);
          sim.send(from, to, () => lines[other].isOpen && lines[other].deliver(copy));
        },
        close: () => sim.send(from, to, () => lines[other].close()),
      });
    const lines = [end(a, b, 1), end(b, a, 0)];
    ends.push({ from: a, to: b, line: lines[1] }, { from: b, to: a, line: lines[0] });
    return lines;
  };
  sim.onDeath = (rank) => {
    open.delete(rank);
    for (const { from, to, line } of ends) if (from === rank) sim.send(from, to, () => line.close());
  };
  const siteOf = (rank) => ({
    placement: 'processes',
    stirredAt: -Infinity,
    openDoor: async (onLine) => void (sim.isDead(rank) || open.set(rank, onLine)),
    closeDoor: () => open.delete(rank),
    card: () => ({ host: '', rank }),
    reach: (cards, _, run) => ({ network: { ranks: cards.map((card) => card.rank), run }, finish() {}, close() {} }),
  });
  const search = (rank) => ({
    obstacle: 'No door answers',
    async find(knock, signal) {
      for (; ; await untilAborted(signal, pause(answerMs / 10))) {
        const member = pick([...open.keys()]);
        if (member === undefined) continue;
        const [line, far] = connect(rank, member);
        sim.send(rank, member, () => (open.has(member) ? open.get(member)(far) : far.close()));
        if (await untilAborted(signal, within(answerMs, knock(line)))) return { line, siteIn: () => siteOf(rank) };
        line.close();
      }
    },
  });
  platform.joinProcesses = async () => bootstraps[sim.current];
  platform.doors = async () => ({
    siteOf: () => siteOf(sim.current),
    search: () => search(sim.current),
    tellLauncher() {},
  });
}
