// A test double of the sockets of a start. The real server and clients exchange their messages over the simulator's network.
import { transient, TuttiError } from '../../dist/errors.js';
import { abortedError } from '../../dist/membership/bootstrap.js';
import { absentError, ExchangeClient, hubError } from '../../dist/membership/exchange.js';
import { RendezvousServer } from '../../dist/membership/node/rendezvous-server.js';
import { after, pause, untilAborted } from '../../dist/membership/timing.js';
import { connect } from './endpoints.js';

/** Returns what stands in for `platform.joinProcesses`. `processOf` gives a process's `rank` and `size`. */
export function simulateRendezvous(sim, processOf, retryMs) {
  let [holder, starts] = [undefined, 0];
  const isListening = () => holder?.server.isAdmitting && !sim.isDead(holder.id);

  function dial(own, rank, { id, server }) {
    const [connection, far] = connect(sim, own, id);
    sim.send(own, id, () => (server.isAdmitting ? server.listener.serve(far, rank) : far.close()));
    return connection;
  }

  return async ({ signal, joinTimeoutMs }) => {
    const own = sim.current;
    const { rank, size } = processOf(own);
    const stop = new AbortController();
    signal?.addEventListener('abort', () => stop.abort(abortedError(rank, signal)));
    const cancel = after(joinTimeoutMs, () => stop.abort(absentError([0], size, joinTimeoutMs)));
    let server, connection, client;
    const finish = (error) => {
      cancel();
      if (error !== undefined && server !== undefined) server.fail(error);
      else if (error !== undefined && connection !== undefined)
        (client ?? new ExchangeClient(connection)).report(error);
      server?.stopAdmitting();
      connection?.close();
    };
    try {
      if (rank === 0 && isListening())
        throw transient(new TuttiError('ERR_RENDEZVOUS', 'the port is taken', { ranks: [0] }));
      if (rank === 0) {
        server = new RendezvousServer('the address', { size, mayJoin: true });
        holder = { id: own, server };
      }
      while (!isListening()) await untilAborted(stop.signal, pause(retryMs));
      connection = dial(own, rank, holder);
      connection.send({ hello: { size, host: '' } });
      const answer = await untilAborted(stop.signal, connection.receive());
      if (answer?.welcome === undefined) throw hubError(answer);
      client = new ExchangeClient(connection, stop);
      const { exchange } = client;
      const all = await exchange({ own, run: `start ${starts++}` });
      const network = { ranks: all.map((one) => one.own), run: all[0].run };
      const world = { rank, size, localRank: rank, placement: 'processes', network };
      return { ...world, exchange, signal: stop.signal, finish, release() {} };
    } catch (error) {
      finish(error);
      throw error;
    }
  };
}
