// A test double of doors, whose lines run over the simulator's network.
import { Line } from '../../dist/features/elastic/protocol.js';
import { pause, untilAborted, within } from '../../dist/membership/timing.js';

/**
 * Returns what stands in for `platform.elastic`. A newcomer knocks at the door that `pick` takes from those that are open. It
 * takes the job for absent as soon as one look has failed, which is sooner than any real search would.
 */
export function simulateDoors(sim, pick, answerMs) {
  const open = new Map();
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
    sim.onDeath(a, () => sim.send(a, b, () => lines[1].close()));
    sim.onDeath(b, () => sim.send(b, a, () => lines[0].close()));
    return lines;
  };
  const siteOf = (rank) => ({
    placement: 'processes',
    joinAddress: String(rank),
    stirredAt: -Infinity,
    openDoor: async (onLine) => void open.set(rank, onLine),
    closeDoor: () => open.delete(rank),
    card: () => ({ host: '', rank }),
    reach: (cards, _, run) => ({ network: { ranks: cards.map((card) => card.rank), run }, finish() {}, close() {} }),
  });
  const search = (rank, { join }, known) => ({
    obstacle: 'No door answers',
    canStart: join === 'auto',
    nextStart: async () => ({}),
    async find(knock, signal, onNone) {
      for (; ; onNone?.(), await untilAborted(signal, pause(answerMs / 10))) {
        const member = pick(
          [...open.keys()].filter((one) => !sim.isDead(one)),
          known,
        );
        if (member === undefined) continue;
        const [line, far] = connect(rank, member);
        sim.send(rank, member, () => (open.has(member) ? open.get(member)(far) : far.close()));
        let hasAnswered = false;
        try {
          hasAnswered = await untilAborted(signal, within(answerMs, knock(line)));
        } finally {
          if (!hasAnswered) line.close();
        }
        if (hasAnswered) return { line, siteIn: () => siteOf(rank) };
      }
    },
  });
  return {
    provenanceOf: () => ({}),
    siteOf: () => siteOf(sim.current),
    search: (settings, known) => search(sim.current, settings, known),
    tellLauncher() {},
  };
}
