/** Backends that use nothing but the public contract: one that stands alone, and two that wrap `wasm-cpu`. */
import type { Backend, Group, Link, LinkEvents, Network } from '@tutti/core/backend';
import { wasmCpu } from '@tutti/wasm-cpu';
import { Frames } from './frames.js';
import { memory } from './memory.js';
import { transfersOver } from './transfers.js';

/** Only what a link must have. Among threads that includes `progress`, as nothing else would read its rings. */
export const bare: Backend = {
  name: 'bare',
  probe: async () => ({}),
  async open(group, events) {
    const frames = new Frames(group, events);
    const hasRings = group.network === undefined;
    frames.on.note = (from, [context], body) => events.note(from, context, body);
    const link: Link = {
      capabilities: {
        blocking: hasRings && (group.placement === 'threads' || group.size === 1),
        backgroundProgress: false,
        passiveTarget: false,
      },
      memory,
      details: { transport: hasRings ? 'rings' : 'network' },
      post: (to, context, head, body, done) => frames.send(to, 'note', [context], [head, body], done),
      ...transfersOver(frames),
      check: () => frames.streams.check(),
      close: (drainMs) => frames.close(drainMs),
    };
    await frames.connect();
    return { ...link, progress: hasRings ? frames.streams.progress : undefined };
  },
};

/** Opens `wasm-cpu` with objects that have the public fields and no others. */
function openWasmCpu(group: Group, events: LinkEvents): Promise<Link> {
  const { rank, size, localRank, placement, gpu, neighbours, network } = group;
  const ownNetwork: Network | undefined = network && {
    spansHosts: network.spansHosts,
    listen: (acceptor) => network.listen(acceptor),
    dial: (address, sink, ended) => network.dial(address, sink, ended),
  };
  return wasmCpu.open(
    {
      ...{ rank, size, localRank, placement, gpu, neighbours },
      network: ownNetwork,
      exchange: (value) => group.exchange(value),
      hasExited: (other) => group.hasExited(other),
    },
    {
      note: (from, context, bytes) => events.note(from, context, bytes),
      expects: (context) => events.expects(context),
      gone: (other, departure) => events.gone(other, departure),
    },
  );
}

const probe: Backend['probe'] = ({ rank, size, localRank, placement, gpu }) =>
  wasmCpu.probe({ rank, size, localRank, placement, gpu });

export const counts = { notes: 0 };

/** It patches the link of `wasm-cpu`, to count notes. */
export const patching: Backend = {
  name: 'patching',
  probe,
  async open(group, events) {
    const link = await openWasmCpu(group, events);
    const post = link.post.bind(link);
    link.post = (...note) => {
      counts.notes++;
      post(...note);
    };
    return link;
  },
};

/** A link of its own, which hands each member on to that of `wasm-cpu`. */
export const forwarding: Backend = {
  name: 'forwarding',
  probe,
  async open(group, events) {
    const link = await openWasmCpu(group, events);
    const { capabilities, memory, details, progress, internals } = link;
    return {
      ...{ capabilities, memory, details, progress, internals },
      check: link.check?.bind(link),
      post: link.post.bind(link),
      send: link.send.bind(link),
      recv: link.recv.bind(link),
      cancel: link.cancel.bind(link),
      close: link.close.bind(link),
    };
  },
};
