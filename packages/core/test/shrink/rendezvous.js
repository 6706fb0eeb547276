// A test double of the sockets of a start. Rank 0 runs the real server, whose messages cross the simulator's network.
import { EventEmitter } from 'node:events';
import { fromRecord, toRecord, transient, TuttiError } from '../../dist/errors.js';
import { MessageReader, writeMessage } from '../../dist/membership/node/protocol.js';
import { RendezvousServer } from '../../dist/membership/node/rendezvous-server.js';
import { abortedError, absentError } from '../../dist/membership/bootstrap.js';
import { after, pause, untilAborted } from '../../dist/membership/timing.js';
import { Line } from '../../dist/features/elastic/protocol.js';

const lost = (why) => transient(new TuttiError('ERR_RENDEZVOUS', why, { ranks: [0] }));

/** Returns what stands in for `platform.joinProcesses`. `placeOf` gives a process's `rank` and `size`. */
export function simulateRendezvous(sim, placeOf, retryMs) {
  let [listener, starts] = [undefined, 0];
  const isListening = () => listener !== undefined && !listener.server.shut && !sim.isDead(listener.host);

  function dial(own, rank, { host, server }) {
    const [socket, reader] = [new EventEmitter(), new MessageReader(Infinity)];
    const line = new Line({
      send: (message) => sim.send(own, host, () => socket.emit('data', writeMessage(message))),
      close: () => sim.send(own, host, () => socket.emit('close')),
    });
    socket.write = (bytes) => sim.send(host, own, () => reader.feed(bytes).forEach((message) => line.deliver(message)));
    socket.end = (bytes) => (socket.write(bytes), sim.send(host, own, () => line.close()));
    sim.onDeath(own, () => line.close());
    sim.onDeath(host, () => sim.send(host, own, () => line.close()));
    sim.send(own, host, () => (server.shut ? sim.send(host, own, () => line.close()) : server.admit(rank, socket)));
    return line;
  }

  return async ({ signal, joinTimeoutMs }) => {
    const own = sim.current;
    const { rank, size } = placeOf(own);
    const stop = new AbortController();
    signal?.addEventListener('abort', () => stop.abort(abortedError(rank, signal)));
    const cancel = after(joinTimeoutMs, () => stop.abort(absentError([0], size, joinTimeoutMs)));
    let server, line;
    const finish = (error) => {
      cancel();
      if (error !== undefined && server !== undefined) server.fail(error);
      else if (error !== undefined) line?.send({ error: toRecord(error) });
      server?.stopListening();
      line?.close();
    };
    const receive = async () => {
      const message = await untilAborted(stop.signal, line.receive());
      if (message === undefined) throw lost('rank 0 went away');
      if (message.error !== undefined) throw fromRecord(message.error);
      return message;
    };
    const exchange = async (value) => (line.send({ value }), (await receive()).values);
    try {
      if (rank === 0 && isListening()) throw lost('the port is taken');
      if (rank === 0) listener = { host: own, server: (server = new RendezvousServer(size, 'the address', true)) };
      while (!isListening()) await untilAborted(stop.signal, pause(retryMs));
      line = dial(own, rank, listener);
      line.send({ hello: { size, host: '' } });
      await receive();
      const all = await exchange({ own, run: `start ${starts++}` });
      const network = { ranks: all.map((one) => one.own), run: all[0].run };
      return { rank, size, localRank: rank, placement: 'processes', network, exchange, finish, release() {} };
    } catch (error) {
      finish(error);
      throw error;
    }
  };
}
