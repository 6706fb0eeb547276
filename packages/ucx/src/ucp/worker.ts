/** A UCP context with one worker, and everything made from them, which `destroy` releases in the right order. */
import * as C from '../generated/ucp/index.js';
import type { Library } from './library.js';
import { Registrations } from './registrations.js';

export interface WorkerOptions {
  readonly features: number;
  readonly peers: number;
  /** These override the user's UCX_ variables. */
  readonly settings: Readonly<Record<string, string>>;
}

const MOST_LANES = 64;

function createContext({ ucp, minor }: Library, { features, peers, settings }: WorkerOptions): C.ucp_context_h {
  const config = ucp.ucp_config_read();
  try {
    for (const [name, value] of Object.entries(settings)) ucp.ucp_config_modify(config, name, value);
    // Every struct has a field mask, so an older library is asked for its own version of the API.
    const version = [C.UCP_API_MAJOR, Math.min(minor, C.UCP_API_MINOR)] as const;
    return ucp.ucp_init_version(...version, { features, estimated_num_eps: peers }, config);
  } finally {
    ucp.ucp_config_release(config);
  }
}

export class Worker {
  readonly ucp: C.Ucp;
  readonly context: C.ucp_context_h;
  readonly handle: C.ucp_worker_h;
  readonly registrations: Registrations;

  constructor(
    readonly library: Library,
    options: WorkerOptions,
  ) {
    const { ucp } = library;
    this.ucp = ucp;
    this.context = createContext(library, options);
    this.registrations = new Registrations(ucp, this.context);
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

  /**
   * Makes an endpoint to a peer. If the peer is lost, UCX calls `failed` and completes the endpoint's requests with an
   * error.
   */
  connect(address: string, failed: (status: number) => void): C.ucp_ep_h {
    return this.ucp.ucp_ep_create(this.handle, {
      address: Buffer.from(address, 'base64'),
      err_mode: C.UCP_ERR_HANDLING_MODE_PEER,
      err_handler: { cb: (_, status) => failed(status) },
    });
  }

  /** The transports that an endpoint uses, each as `transport/device`. */
  transportsOf(endpoint: C.ucp_ep_h): string[] {
    // UCX 1.13 has no query for the transports, and only prints them.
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

  destroy(): void {
    this.ucp.ucp_worker_destroy(this.handle);
    this.registrations.releaseAll();
    this.ucp.ucp_cleanup(this.context);
  }
}
