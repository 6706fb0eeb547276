// A test double of the ranks' endpoints, whose connections run over the simulator's network.
import { Connection } from '../../dist/membership/connection.js';
import { pause, untilAborted, within } from '../../dist/membership/timing.js';

/** Returns the two ends of a connection between the simulator's ranks `a` and `b`. `onSend` sees each message first. */
export function connect(sim, a, b, onSend) {
  const end = (from, to, other) =>
    new Connection({
      send(message) {
        const copy = structuredClone(message);
        onSend?.(from, message.type ?? Object.keys(message)[0]);
        sim.send(from, to, () => ends[other].deliver(copy));
      },
      close: () => sim.send(from, to, () => ends[other].close()),
    });
  const ends = [end(a, b, 1), end(b, a, 0)];
  sim.onDeath(a, () => sim.send(a, b, () => ends[1].close()));
  sim.onDeath(b, () => sim.send(b, a, () => ends[0].close()));
  return ends;
}

/**
 * Returns what stands in for `platform.elastic`. A joiner asks the member that `pick` takes from those that listen. It
 * takes the job for absent as soon as one try has failed, which is sooner than any real search would.
 */
export function simulateEndpoints(sim, pick, answerMs) {
  const listening = new Map();
  const endpointOf = (rank) => ({
    placement: 'processes',
    joinAddress: String(rank),
    lastActivityAt: -Infinity,
    listen: async (onJoin) => void listening.set(rank, onJoin),
    close: () => listening.delete(rank),
    info: () => ({ host: '', rank }),
    networkFor: (infos, _, run) => ({
      network: { ranks: infos.map((info) => info.rank), run },
      finish() {},
      close() {},
    }),
  });
  const accept = async (member, connection) => {
    const request = await connection.receive();
    if (request !== undefined && listening.has(member)) listening.get(member)(connection, request.join);
    else connection.close();
  };
  const search = (rank, { join }, known) => ({
    obstacle: 'No member answers',
    canStart: join === 'auto',
    nextStart: async () => ({}),
    async find(ask, signal, onNone) {
      for (; ; onNone?.(), await untilAborted(signal, pause(answerMs / 10))) {
        const alive = [...listening.keys()].filter((one) => !sim.isDead(one));
        const member = pick(alive, known);
        if (member === undefined) continue;
        const [connection, far] = connect(sim, rank, member, (from, type) => sim.onMessage?.(from, type));
        sim.send(rank, member, () => accept(member, far));
        let hasAnswered = false;
        try {
          hasAnswered = await untilAborted(signal, within(answerMs, ask(connection)));
        } finally {
          if (!hasAnswered) connection.close();
        }
        if (hasAnswered) return { connection, makeEndpoint: () => endpointOf(rank) };
      }
    },
  });
  return {
    provenanceOf: () => ({}),
    endpointOf: () => endpointOf(sim.current),
    search: (settings, known) => search(sim.current, settings, known),
    tellLauncher() {},
  };
}
