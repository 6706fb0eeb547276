/** The bootstrap among threads. Rank 0 runs the hub, and each other rank's ticket has a message port to it. */
import { platform } from '#platform';
import { invalid, type TuttiError } from '../errors.js';
import { show } from '../wording.js';
import { abortedError, endedError, type Bootstrap } from './bootstrap.js';
import { Connection } from './connection.js';
import { absentError, ExchangeClient, Hub } from './exchange.js';
import type { Settings } from './settings.js';
import { ThreadTable, worksOnce, type TicketParts } from './ticket-parts.js';

/** How often a waiting rank checks its signal, its timeout and whether the other threads still run. */
const CHECK_MS = 20;

/**
 * A launcher's ticket serves each `init` of its thread in turn, so one port carries a connection for each. A message
 * names its `init` by number, since a peer may already be in the next one, or may have given up this one.
 */
const portConnections = new WeakMap<MessagePort, Map<number, Connection<unknown, unknown>>>();

function connectionOver<In, Out>(port: MessagePort, join: number): Connection<In, Out> {
  let connections = portConnections.get(port);
  if (connections === undefined) {
    connections = new Map();
    portConnections.set(port, connections);
    port.onmessage = ({ data }: MessageEvent<{ join: number; message: unknown }>): void =>
      connectionOver(port, data.join).deliver(data.message);
    (port as { unref?(): void }).unref?.();
  }
  if (!connections.has(join))
    connections.set(join, new Connection({ send: (message) => port.postMessage({ join, message }), close() {} }));
  return connections.get(join) as Connection<In, Out>;
}

function checkTicket(given: unknown, settings: Settings): TicketParts {
  const { size = 0, threadTable, ports } = (given ?? {}) as Partial<TicketParts>;
  if (threadTable?.byteLength !== ThreadTable.bytes(size) || !ports?.every((port) => port instanceof MessagePort)) {
    throw invalid(
      `init: \`ticket\` must come from createThreadGroup and be posted with \`ticket.transfer\`, but is ${show(given)}.`,
    );
  }
  const ticket = given as TicketParts;
  for (const name of ['rank', 'size'] as const) {
    if ((settings[name] ?? ticket[name]) === ticket[name]) continue;
    throw invalid(
      `init: \`${name}\` is ${settings[name]}, but this thread's ticket says ${ticket[name]}. Leave it out.`,
    );
  }
  if (size > 1 && ports.length === 0)
    throw invalid(
      'init: this thread replaces a lost rank, so it can only join. Leave `join` and TUTTI_JOIN as they are.',
    );
  return ticket;
}

export async function bootstrapThread(given: unknown, settings: Settings): Promise<Bootstrap> {
  const ticket = checkTicket(given, settings);
  const { rank, size, ports } = ticket;
  const table = new ThreadTable(ticket.threadTable);
  const join = table.join(rank);
  if (join > 1 && worksOnce(ticket))
    throw invalid(`init: the \`ticket\` of rank ${rank} was already used. Make new ones with createThreadGroup.`);
  const deadline = platform.now() + settings.joinTimeoutMs;

  const hub = rank === 0 ? new Hub(size) : undefined;
  ports.forEach((port, i) => hub?.add(i + 1, connectionOver(port, join)));
  const client = new ExchangeClient(hub?.addLocal(0) ?? connectionOver(ports[0], join));

  /** Ports do not report a thread's end on every platform, and rank 0 may itself be absent. The thread table shows both. */
  function findProblem(): TuttiError | undefined {
    const awaited = hub?.awaited ?? [0];
    const absent = Array.from({ length: size }, (_, other) => other).filter((other) => table.joins(other) < join);
    const ended = [...new Set([...absent, ...awaited])].filter((other) => table.hasExited(other));
    if (ended.length > 0) return endedError(ended.sort((a, b) => a - b));
    if (platform.now() < deadline) return undefined;
    return absentError(absent.length > 0 ? absent : awaited, size, settings.joinTimeoutMs);
  }

  function exchange<T>(value: T): Promise<T[]> {
    let hadProblem = false;
    const timer = setInterval(() => {
      if (settings.signal?.aborted) return client.stop.abort(abortedError(rank, settings.signal));
      // A problem counts only at the second check, so that a message which was sent just before it can arrive.
      const problem = findProblem();
      if (problem !== undefined && hadProblem) client.stop.abort(problem);
      hadProblem = problem !== undefined;
    }, CHECK_MS);
    return client.exchange(value).finally(() => clearInterval(timer));
  }

  const registration = await platform.registerThread?.(ticket);
  return {
    rank,
    size,
    localRank: rank,
    placement: 'threads',
    network: registration?.network,
    details: ticket,
    hasExited: (other) => table.hasExited(other),
    exchange,
    signal: client.stop.signal,
    finish(error): void {
      if (error !== undefined && hub !== undefined) hub.fail(error);
      else if (error !== undefined) client.report(error);
      for (const port of ports) portConnections.get(port)!.delete(join);
    },
    release(): void {
      registration?.leave();
      if (worksOnce(ticket)) for (const port of [ticket.exitPort, ...ports]) port?.close();
    },
  };
}
