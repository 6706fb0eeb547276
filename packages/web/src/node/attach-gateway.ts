/** `attachGateway`: takes a server's upgrade requests for one path, and decides which of them become visitors. */
import { STATUS_CODES, type IncomingMessage, type Server } from 'node:http';
import type { Server as SecureServer } from 'node:https';
import { isIP, Server as NetServer, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { invalid, messageOf, show, within } from '@tutti/core/internal';
import { WebSocketServer } from 'ws';
import { HEADER_BYTES, MAX_DATA_BYTES, REFUSED, SUBPROTOCOL } from '../protocol.js';
import type { JobAccess } from './join-relay.js';
import type { GatewayOptions } from './options.js';
import { readOptions, WHERE, type GatewaySettings } from './settings.js';
import { Visitor } from './visitor.js';

/** A gateway that `attachGateway` has put on a server. */
export interface AttachedGateway {
  /** How many visitors are connected, whether they are ranks already or wait to join. */
  readonly visitors: number;
  /** Disconnects every visitor, and takes no more. The server itself stays open. */
  close(): void;
}

/** How many requests may be waiting for `admit` or for their refusal, and how long `admit` may take. */
const MAX_PENDING = 256;
const ADMIT_WITHIN_MS = 10_000;
/** TCP then notices within about 15 s that an idle visitor's machine has gone. */
const KEEP_ALIVE_MS = 5000;
/** The same warning is not repeated for each visitor, and only so many are remembered. */
const MOST_WARNINGS = 32;

const SOCKETS = {
  noServer: true,
  clientTracking: false,
  handleProtocols: () => SUBPROTOCOL,
  closeTimeout: 1000,
  // These bound the memory that a message can take while it arrives in tiny pieces.
  maxFragments: 1024,
  maxBufferedChunks: 16_384,
};
const forVisitors = new WebSocketServer({ ...SOCKETS, maxPayload: HEADER_BYTES + MAX_DATA_BYTES });
/** A browser hides the status of a failed upgrade from its page. So a refusal is a socket that closes at once, with a reason. */
const forRefusals = new WebSocketServer({ ...SOCKETS, maxPayload: 1024 });

/** The path of each gateway's listener. */
const paths = new WeakMap<object, string>();

function answer(socket: Duplex, status: number): void {
  socket.on('error', () => socket.destroy());
  socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\n\r\n`, () => socket.destroy());
}

/** A browser sends its cookies whichever page opens the socket, but always names that page's origin. Other clients name none. */
function whyNotFromOrigin({ headers, socket }: IncomingMessage, listed: readonly string[]): string | undefined {
  const { origin } = headers;
  const host = headers.host?.toLowerCase() ?? '';
  // A proxy may have taken the encryption off, so even a plain connection can come from a secure page.
  if (origin === undefined || listed.includes(origin) || origin === `https://${host}`) return undefined;
  if (origin !== `http://${host}` || 'encrypted' in socket)
    return "its page is not of the gateway's own origin, nor of one in `origins`.";
  // With no certificate to prove a name, any site can have its own name resolve to this server (DNS rebinding).
  const name = host.replace(/:\d+$/, '').replace(/^\[(.*)\]$/, '$1');
  if (name === 'localhost' || isIP(name) !== 0) return undefined;
  return "its page came by plain HTTP and a host's name, so its origin must be in `origins`.";
}

class GatewayServer implements AttachedGateway, JobAccess {
  readonly search: JobAccess['search'];
  private readonly connected = new Set<Visitor>();
  private readonly pending = new Set<Duplex>();
  private readonly warned = new Set<string>();

  constructor(
    private readonly server: Server,
    private readonly settings: GatewaySettings,
  ) {
    this.search = settings.search;
    paths.set(this.onUpgrade, settings.path);
    server.on('upgrade', this.onUpgrade);
  }

  get visitors(): number {
    return this.connected.size;
  }

  close(): void {
    this.server.off('upgrade', this.onUpgrade);
    for (const socket of this.pending) socket.destroy();
    for (const visitor of this.connected) visitor.drop();
  }

  warn(message: string): void {
    if (this.warned.has(message) || this.warned.size === MOST_WARNINGS) return;
    this.warned.add(message);
    process.emitWarning(message, 'TuttiWarning');
  }

  private readonly onUpgrade = (request: IncomingMessage, socket: Duplex, head: Buffer): void => {
    const [path] = request.url!.split('?');
    if (path !== this.settings.path) return this.passOver(path, socket);
    if (request.headers['sec-websocket-protocol'] !== SUBPROTOCOL) return answer(socket, 403);
    if (this.pending.size >= MAX_PENDING) return answer(socket, 503);
    this.pending.add(socket);
    socket.on('error', () => socket.destroy()).on('close', () => this.pending.delete(socket));
    void this.whyNotAdmitted(request).then((why) => this.upgrade(request, socket, head, why));
  };

  /** Leaves a request to the server's other listeners. If none can want it, it is answered, as Node would leave it open. */
  private passOver(path: string, socket: Duplex): void {
    const listeners = this.server.listeners('upgrade');
    const isWanted = listeners.some((listener) => (paths.get(listener) ?? path) === path);
    if (!isWanted && listeners[0] === this.onUpgrade) answer(socket, 404);
  }

  private async whyNotAdmitted(request: IncomingMessage): Promise<string | undefined> {
    const { admit, origins } = this.settings;
    const whyNot = whyNotFromOrigin(request, origins);
    if (whyNot !== undefined) return whyNot;
    try {
      const decide = async (): Promise<{ verdict: unknown }> => ({ verdict: await admit(request) });
      const decided = await within(ADMIT_WITHIN_MS, decide());
      if (decided?.verdict === true) return undefined;
      if (decided === undefined) this.warn(`\`admit\` took over ${ADMIT_WITHIN_MS} ms, so its visitor was refused.`);
      else if (decided.verdict)
        this.warn(`\`admit\` returned a ${typeof decided.verdict}, and only \`true\` admits a visitor.`);
    } catch (thrown) {
      this.warn(`\`admit\` threw, so its visitor was refused: ${messageOf(thrown)}`);
    }
    return '`admit` did not let it in.';
  }

  private upgrade(request: IncomingMessage, socket: Duplex, head: Buffer, whyNot: string | undefined): void {
    const { maxVisitors } = this.settings;
    const isFull = this.connected.size >= maxVisitors;
    const why = whyNot ?? (isFull ? `it already has ${maxVisitors} (\`maxVisitors\`).` : undefined);
    if (why !== undefined)
      return forRefusals.handleUpgrade(request, socket, head, (refused) =>
        refused.on('error', () => refused.terminate()).close(REFUSED, why),
      );
    forVisitors.handleUpgrade(request, socket, head, (opened) => {
      const visitor = new Visitor(opened, this);
      (socket as Socket).setKeepAlive(true, KEEP_ALIVE_MS);
      this.pending.delete(socket);
      this.connected.add(visitor);
      void visitor.gone.then(() => this.connected.delete(visitor));
    });
  }
}

/**
 * Lets the pages that `admit` accepts join a job as ranks, by WebSockets to an HTTP or HTTPS server. The job's ranks must be
 * processes that run `elastic`, or accept joining ranks otherwise. It need not be running yet.
 */
export function attachGateway(server: Server | SecureServer, options: GatewayOptions): AttachedGateway {
  if (!((server as unknown) instanceof NetServer))
    throw invalid(
      `${WHERE}: it needs a server of node:http or node:https, as \`app.listen()\` returns, but got ${show(server)}.`,
    );
  return new GatewayServer(server, readOptions(options));
}
