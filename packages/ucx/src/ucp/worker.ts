/** A UCP context with one worker, and everything made from them, which `destroy` releases in the right order. */
import * as C from '../generated/ucp/index.js';
import type { Library } from './library.js';

export interface WorkerOptions {
  readonly features: number;
  readonly peers: number;
  /** These override the user's UCX_ variables. */
  readonly settings: Readonly<Record<string, string>>;
  /** Settings of memory domains, which UCX 1.13 takes only from the environment. The user's variables win. */
  readonly defaults: Readonly<Record<string, string>>;
}

/** Memory that UCX allocated, and how a peer reaches it. */
export interface Segment {
  readonly memh: C.ucp_mem_h;
  readonly memory: C.ucp_memory;
  readonly key: Uint8Array;
}

const MOST_LANES = 64;
/** Without a registration cache, these versions crash when they drop a send whose memory they registered themselves. */
const [FIRST_MINOR_THAT_CRASHES, FIRST_MINOR_FIXED] = [16, 22];

/** A worker thread's `process.env` does not reach the library, which then goes without. */
function withVariables<T>(variables: Readonly<Record<string, string>>, run: () => T): T {
  const added = Object.entries(variables).filter(([name]) => process.env[`UCX_${name}`] === undefined);
  for (const [name, value] of added) process.env[`UCX_${name}`] = value;
  try {
    return run();
  } finally {
    for (const [name] of added) delete process.env[`UCX_${name}`];
  }
}

function createContext(
  { ucp, minor }: Library,
  { features, peers, settings, defaults }: WorkerOptions,
): C.ucp_context_h {
  const config = ucp.ucp_config_read();
  try {
    for (const [name, value] of Object.entries(settings)) ucp.ucp_config_modify(config, name, value);
    // Every struct has a field mask, so an older library is asked for its own version of the API.
    const version = [C.UCP_API_MAJOR, Math.min(minor, C.UCP_API_MINOR)] as const;
    return withVariables(defaults, () =>
      ucp.ucp_init_version(...version, { features, estimated_num_eps: peers }, config),
    );
  } finally {
    ucp.ucp_config_release(config);
  }
}

export class Worker {
  readonly ucp: C.Ucp;
  readonly context: C.ucp_context_h;
  readonly handle: C.ucp_worker_h;
  private readonly segments = new Set<Segment>();
  private readonly registrations = new Set<C.ucp_mem_h>();
  private readonly keys = new Map<C.ucp_rkey_h, C.ucp_ep_h>();

  constructor(
    readonly library: Library,
    options: WorkerOptions,
  ) {
    const ucp = (this.ucp = library.ucp);
    this.context = createContext(library, options);
    try {
      // UCX must not warn of unfinished requests, as a send that its receiver gave up on never finishes.
      const flags = C.UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK;
      this.handle = ucp.ucp_worker_create(this.context, { thread_mode: C.UCS_THREAD_MODE_SINGLE, flags });
    } catch (error) {
      ucp.ucp_cleanup(this.context);
      throw error;
    }
  }

  /** The worker's address, as base64. */
  address(): string {
    const address = this.ucp.ucp_worker_query(this.handle, { field_mask: C.UCP_WORKER_ATTR_FIELD_ADDRESS }).address!;
    const text = Buffer.from(address.copy()).toString('base64');
    this.ucp.ucp_worker_release_address(this.handle, address);
    return text;
  }

  /** With `failed`, UCX watches the peer, and completes the endpoint's requests with an error if it is lost. */
  connect(address: string, failed?: (status: number) => void): C.ucp_ep_h {
    const watch =
      failed &&
      ({
        err_mode: C.UCP_ERR_HANDLING_MODE_PEER,
        err_handler: { cb: (_, status) => failed(status) },
      } satisfies C.ucp_ep_params_t);
    return this.ucp.ucp_ep_create(this.handle, { address: Buffer.from(address, 'base64'), ...watch });
  }

  /** The transports that an endpoint uses, each as `transport/device`. */
  transportsOf(endpoint: C.ucp_ep_h): string[] {
    // UCX 1.13 only prints them.
    if (this.library.minor < 14) {
      return [...this.ucp.ucp_ep_print_info(endpoint).matchAll(/lane\[\d+\]: +\d+:(\S+)\.\d+ /g)].map(
        ([, name]) => name,
      );
    }
    const { transports } = this.ucp.ucp_ep_query(endpoint, {
      transports: { entries: new Array<object>(MOST_LANES).fill({}) },
    });
    return transports!.entries.map((entry) => `${entry.transport_name}/${entry.device_name}`);
  }

  allocate(bytes: number): Segment {
    const { ucp, context } = this;
    const memh = ucp.ucp_mem_map(context, { length: bytes, flags: C.UCP_MEM_MAP_ALLOCATE });
    const memory = ucp.ucp_mem_query(memh, {
      field_mask: C.UCP_MEM_ATTR_FIELD_ADDRESS | C.UCP_MEM_ATTR_FIELD_LENGTH,
    }).address!;
    const { rkey_buffer_p: packed } = ucp.ucp_rkey_pack(context, memh);
    const segment = { memh, memory, key: packed.copy() };
    ucp.ucp_rkey_buffer_release(packed);
    this.segments.add(segment);
    return segment;
  }

  free(segment: Segment): void {
    if (!this.segments.has(segment)) return;
    this.ucp.ucp_mem_unmap(this.context, segment.memh);
    this.segments.delete(segment);
  }

  /** Registers the source of a long send, where UCX must not be left to. */
  register(bytes: Uint8Array): C.ucp_mem_h | undefined {
    const { minor } = this.library;
    if (minor < FIRST_MINOR_THAT_CRASHES || minor >= FIRST_MINOR_FIXED) return undefined;
    const memh = this.ucp.ucp_mem_map(this.context, { address: bytes, length: bytes.length });
    this.registrations.add(memh);
    return memh;
  }

  unregister(memh: C.ucp_mem_h | undefined): void {
    if (memh !== undefined && this.registrations.delete(memh)) this.ucp.ucp_mem_unmap(this.context, memh);
  }

  unpackKey(endpoint: C.ucp_ep_h, key: Uint8Array): C.ucp_rkey_h {
    const rkey = this.ucp.ucp_ep_rkey_unpack(endpoint, key);
    this.keys.set(rkey, endpoint);
    return rkey;
  }

  dropKey(rkey: C.ucp_rkey_h): void {
    if (this.keys.delete(rkey)) this.ucp.ucp_rkey_destroy(rkey);
  }

  dropKeysOf(endpoint: C.ucp_ep_h): void {
    for (const [rkey, owner] of this.keys) if (owner === endpoint) this.dropKey(rkey);
  }

  destroy(): void {
    for (const rkey of this.keys.keys()) this.dropKey(rkey);
    this.ucp.ucp_worker_destroy(this.handle);
    for (const segment of this.segments) this.free(segment);
    for (const memh of this.registrations) this.unregister(memh);
    this.ucp.ucp_cleanup(this.context);
  }
}
