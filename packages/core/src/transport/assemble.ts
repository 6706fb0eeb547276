/** Opens a link from the parts that a backend brings, and the best of those that are installed. Every rank calls it. */
import { platform } from '#platform';
import type { Group } from '../backend/group.js';
import type { Link, LinkEvents } from '../backend/link.js';
import type { BackendOfParts, Parts, SharedHeap, SharingPart, Topology, Transport } from '../backend/parts.js';
import { switchOf } from '../variables.js';
import { groupRanks, messageOf, nameRanks } from '../wording.js';
import { attempt, whyNotOpened, type Exchange } from './attempt.js';
import { Departures } from './departures.js';
import { HostLink } from './host-link.js';
import { openInThread, type ThreadHost } from './thread/open.js';
import { learnTopology } from './topology.js';
import { warnOfUntrusted } from './trust.js';
import { withDevice } from './with-device.js';

const installed = async (name: string, { beside }: Parts): Promise<BackendOfParts> =>
  (await platform.importBackend(name, beside)) as BackendOfParts;

/** The part that lets this host's processes share a heap, or the reason why this rank will not share one. */
async function sharingOf(
  parts: Parts,
  { localRanks }: Topology,
  refusal: string | undefined,
): Promise<SharingPart | string> {
  if (refusal !== undefined) return refusal;
  if (localRanks.length === 1) return 'no other rank is on this host';
  return parts.sharing ?? platform.importSharing(parts.beside).catch(messageOf);
}

/** The heap that this host's ranks share, or the reason why there is none. */
async function openSharedHeap(
  group: Group,
  topology: Topology,
  parts: Parts,
  events: LinkEvents,
): Promise<SharedHeap | string> {
  const { heap, transport } = parts;
  const isWanted = switchOf('init', 'TUTTI_SHARED_HEAP', true);
  const refusal = isWanted ? transport?.forbidsHeap?.(group) : 'TUTTI_SHARED_HEAP is 0';
  if (group.placement === 'processes')
    return heap!.amongProcesses(group, topology, await sharingOf(parts, topology, refusal), events);
  if (group.network !== undefined) return 'these workers share no memory';
  // Threads have no network, so they can do without their heap only on a transport that needs none, such as UCX.
  const mayRefuse = transport?.forbidsHeap !== undefined;
  const refusals = mayRefuse ? await group.exchange({ refusal }) : [];
  return refusals.find((one) => one.refusal)?.refusal ?? heap!.amongThreads(group, topology, events);
}

/**
 * Opens UCX if every rank has it and it connects. Otherwise returns nothing, and `events` hears nothing of the attempt.
 */
async function tryUcx(
  group: Group,
  parts: Parts,
  events: LinkEvents,
  open: (ucx: Parts, group: Group, events: LinkEvents) => Promise<Transport>,
): Promise<Transport | undefined> {
  const ucx = await installed('ucx', parts).catch(() => undefined);
  const isFit = ucx !== undefined && (await ucx.probe(group)).refused === undefined;
  if (!(await group.exchange(isFit)).every(Boolean)) return undefined;
  const held: Parameters<LinkEvents['gone']>[] = [];
  let gone = (...news: Parameters<LinkEvents['gone']>): void => void held.push(news);
  let transport: Transport | undefined;
  const openUcx = async (exchange: Exchange): Promise<void> => {
    const within = { ...group, automatic: true, exchange };
    transport = await open(ucx!.parts, within, { ...forwarding(events), gone: (...news) => gone(...news) });
    await exchange(0);
  };
  const outcome = await attempt((own) => group.exchange(own), openUcx, whyNotOpened).catch(async (thrown: unknown) => {
    await transport?.close(0);
    throw thrown;
  });
  if ('result' in outcome) {
    gone = events.gone.bind(events);
    for (const news of held) gone(...news);
    return transport;
  }
  await transport?.close(0);
  const reasons = groupRanks(outcome.failures).map(([why, ranks]) => `on ${nameRanks(ranks)}: ${why}`);
  if (group.rank === 0) platform.warn(`ucx could not start, so TCP is tried: ${reasons.join('; ')}`);
  return undefined;
}

const forwarding = (events: LinkEvents): LinkEvents => ({
  note: events.note.bind(events),
  expects: events.expects.bind(events),
  gone: events.gone.bind(events),
});

/** `host` is present where a progress thread can run the transport. */
async function openTransport(
  group: Group,
  topology: Topology,
  parts: Parts,
  host: ThreadHost | undefined,
  events: LinkEvents,
): Promise<Transport> {
  const open = ({ transport: part }: Parts, within: Group, reports: LinkEvents): Promise<Transport> => {
    const opening = (): Promise<Transport> =>
      host === undefined ? part!.open(within, topology, reports) : openInThread(host, part!, within, topology, reports);
    return part!.prepared?.(opening) ?? opening();
  };
  const openTcp = async (): Promise<Transport> => open((await installed('wasm-cpu', parts)).parts, group, events);
  const { transport } = parts;
  if (transport === undefined)
    return (topology.needsProtection ? undefined : await tryUcx(group, parts, events, open)) ?? openTcp();
  if (transport.unprotected === undefined || !topology.needsProtection) return open(parts, group, events);
  warnOfUntrusted(group, transport.unprotected);
  return openTcp();
}

/** The `open` of each of Tutti's own backends. */
export async function assemble(group: Group, events: LinkEvents, given: Parts): Promise<Link> {
  const parts = { ...given, heap: given.heap ?? (await installed('wasm-cpu', given)).parts.heap! };
  const topology = await learnTopology(group, parts.heap.startThread !== undefined);
  const departures = new Departures(events);
  const shared = await openSharedHeap(group, topology, parts, { ...forwarding(events), gone: departures.fromHeap });
  const heap = typeof shared === 'string' ? undefined : shared;
  let transport: Transport | undefined;
  try {
    const needsTransport = heap === undefined || topology.localRanks.length < group.size;
    const start = needsTransport && topology.haveThreads ? parts.heap.startThread : undefined;
    const memory = heap?.memory ?? (await parts.heap.own(group, start !== undefined, topology.localRanks.length));
    if (needsTransport) {
      const far = { ...forwarding(events), gone: departures.fromTransport };
      departures.join(heap, topology.localRanks);
      transport = await openTransport(group, topology, parts, start && { start, memory, ties: heap?.ties }, far);
      if (start !== undefined) departures.askTransport = transport.watch!.bind(transport);
    }
    const host = new HostLink(group, topology, memory, heap, transport, {
      ...(transport?.details ?? parts.transport?.unusedDetails?.()),
      transport: [heap && 'shared heap', transport?.details.transport].filter(Boolean).join(' and '),
      heap: typeof shared === 'string' ? `not shared: ${shared}` : `shared by ${topology.localRanks.length} ranks`,
    });
    if (parts.device === undefined) return host;
    const device = await parts.device({ ...group, needsProtection: topology.needsProtection }, host);
    if (device.unused !== undefined) warnOfUntrusted(group, device.unused);
    return withDevice(host, device);
  } catch (thrown) {
    await Promise.all([heap?.close(0), transport?.close(0)]);
    throw thrown;
  }
}
