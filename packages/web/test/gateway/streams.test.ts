// What a gateway does for a visitor that it has admitted. The member and the visitor both run here, on a backend that
// only hands the test its streams. The visitor has the page's code, on the WebSocket of `ws`.
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { init } from '@tutti/core';
import { PROTOCOL_VERSION, searchesFor } from '@tutti/core/gateway';
import { wasmCpu } from '@tutti/wasm-cpu';
import { gateway } from '@tutti/web';
import { beforeAll, expect, test, vi } from 'vitest';
import { WebSocket } from 'ws';
import { onTestFinished } from '../../../../tools/conformance/harness/current-test.js';
import { takeSteps } from './steps.js';
import { finish, newRendezvous, sizesOf, startDecoy, startGateway, startMembers, TOKEN, until } from './world.js';

const MIB = 2 ** 20;
/** Far more than the windows and the kernel's buffers hold together, which is under `HELD_MIB`. */
const [FLOOD_MIB, HELD_MIB] = [128, 64];

/** The visitor's latest socket. `edit` may change or withhold each text that the visitor sends. */
let socket;
class Watched extends WebSocket {
  heard = [];
  edit = (message) => message;

  constructor(...args) {
    super(...args);
    this.on('message', (data, isBinary) => isBinary || this.heard.push(String(data)));
    this.ended = new Promise((resolve) => this.on('close', (code, reason) => resolve(`${code} ${reason}`)));
    // eslint-disable-next-line @typescript-eslint/no-this-alias
    socket = this;
    Watched.onNext?.(this);
    Watched.onNext = undefined;
  }

  send(data) {
    const edited = typeof data === 'string' ? JSON.stringify(this.edit(JSON.parse(data))) : data;
    if (edited !== undefined) super.send(edited);
  }
}
beforeAll(() => void vi.stubGlobal('WebSocket', Watched));

/** Resolves to how a stream ends. */
const dial = (network, address) =>
  new Promise((resolve) => network.dial(address, { destination() {}, feed() {} }, (...end) => resolve(end.join(': '))));

/** A backend of two ranks, which connects them and leaves the streams in `side`. */
function handingOver(side) {
  const open = async (group, events) => {
    if (group.size === 1) return wasmCpu.open(group, events);
    const { network } = group;
    Object.assign(side, { network, read: 0, digest: createHash('sha1') });
    const accept = (_, outbound) => (side.outbound = outbound);
    side.address = await network.listen({ accept, broken() {} });
    const addresses = await group.exchange(side.address);
    const feed = (bytes) => {
      side.read += bytes.length;
      side.digest.update(bytes);
    };
    side.inbound = network.dial(
      addresses[1 - group.rank],
      { destination() {}, feed },
      (ending) => (side.ending = ending),
    );
    await until(() => side.outbound);
    return { capabilities: {}, memory: {}, post: (...args) => args[4]?.(), cancel() {}, close: async () => {} };
  };
  return { name: 'streams', canGrow: true, probe: async () => ({}), open };
}

async function connected() {
  const [rendezvous, member, visitor] = [await newRendezvous(), {}, {}];
  const served = await startGateway({ rendezvous });
  const alone = await init({ rank: 0, size: 1, rendezvous, token: TOKEN, elastic: true, backend: handingOver(member) });
  [member.comm, visitor.comm] = await Promise.all([
    alone.grow({ ranks: 1 }),
    init({ join: gateway(served.url), backend: handingOver(visitor) }),
  ]);
  onTestFinished(() => Promise.all([alone, member.comm, visitor.comm].map((comm) => comm.close())));
  return { served, rendezvous, member, visitor };
}

/** Writes as fast as the stream takes it, in pieces of odd lengths, and reuses its memory as soon as it may. */
function flood({ outbound }) {
  const [bytes, digest] = [new Uint8Array(2 * MIB).map((_, i) => i % 251), createHash('sha1')];
  const progress = { written: 0 };
  const writeAll = async () => {
    for (; progress.written < FLOOD_MIB * MIB; progress.written += bytes.length) {
      digest.update(bytes.fill(progress.written / MIB, 100, 200));
      await new Promise((drained) => outbound.write([bytes.subarray(0, 17), bytes.subarray(17)], drained) && drained());
    }
    return digest.digest('hex');
  };
  return Object.assign(progress, { done: writeAll() });
}

/** The writer stops with most of the flood unwritten. After `resume`, the reader gets every byte. */
async function expectHeldBack(writer, reader, resume) {
  const progress = flood(writer);
  // A slow machine can only make this stop early, with less written.
  for (let before = -1; before < progress.written; await sleep(300)) before = progress.written;
  expect(progress.written).toBeLessThan(HELD_MIB * MIB);
  resume();
  const digest = await progress.done;
  await until(() => reader.read === FLOOD_MIB * MIB);
  expect(reader.digest.digest('hex')).toBe(digest);
}

test('a member is held back while its visitor does not read', async () => {
  const { member, visitor } = await connected();
  socket.pause();
  await expectHeldBack(member, visitor, () => socket.resume());
});

test('a member is held back while the browser reads and its page does not', async () => {
  const { member, visitor } = await connected();
  const withheld = [];
  socket.edit = (message) => void withheld.push(message);
  await expectHeldBack(member, visitor, () => {
    expect(visitor.read).toBeLessThan(5 * MIB);
    socket.edit = (message) => message;
    for (const message of withheld) socket.send(JSON.stringify(message));
  });
});

test('a visitor is held back while its member does not read', async () => {
  const { member, visitor } = await connected();
  member.inbound.setPaused(true);
  await expectHeldBack(visitor, member, () => member.inbound.setPaused(false));
});

test('a visitor that floods past its window is dropped', async () => {
  const { served, member } = await connected();
  member.inbound.setPaused(true);
  const message = Buffer.alloc(8 + MIB);
  message.writeUInt32LE(1);
  for (let i = 0; i < HELD_MIB; i++) socket.send(message);
  // The reason is lost if the rest of the flood takes the gateway over a second to skip.
  expect(await socket.ended).toMatch(/^4000 .*past its window|^1006/);
  await until(() => served.attached.visitors === 0);
});

test('what a visitor has written before it closes still arrives', async () => {
  const { served, member, visitor } = await connected();
  member.inbound.setPaused(true);
  const bytes = new Uint8Array(MIB);
  let written = 0;
  for (let hasRoom = true; hasRoom; written += MIB) {
    hasRoom = visitor.outbound.write([bytes], () => {});
  }
  await visitor.comm.close();
  await socket.ended;
  member.inbound.setPaused(false);
  await until(() => member.ending && served.attached.visitors === 0);
  expect([member.read, member.ending]).toEqual([written, 'closed']);
});

test('a visitor whose gateway goes away does not take its peers for dead', async () => {
  const { served, member, visitor } = await connected();
  served.attached.close();
  await until(() => member.ending && visitor.ending);
  expect([member.ending, visitor.ending]).toEqual(['closed', 'broken']);
});

test('nobody dials an address that a visitor has made up or changed', async () => {
  const [{ member, visitor }, decoy] = [await connected(), await startDecoy()];
  const refused = 'broken: its address does not come from the job';
  const madeUp = { host: '127.0.0.1', port: decoy.port };
  const changed = [{ port: decoy.port }, { near: madeUp }, { seal: undefined }].map((edit) => ({
    ...visitor.address,
    ...edit,
  }));
  for (const address of [madeUp, ...changed]) expect(await dial(member.network, address)).toBe(refused);
  expect(await dial(visitor.network, { ...member.address, port: decoy.port })).toBe(refused);

  // It opens a link of its own, and says that the gateway's host is reached elsewhere.
  const { jobInfo } = JSON.parse(socket.heard[0]).message;
  const endpoints = [{ ...jobInfo, host: 'elsewhere', addresses: [[jobInfo.host, '127.0.0.2']] }];
  socket.send(JSON.stringify({ type: 'listen', link: 9, run: 'its own', rank: 1, size: 3, endpoints }));
  socket.send(JSON.stringify({ type: 'dial', link: 9, address: madeUp }));
  socket.send(JSON.stringify({ type: 'dial', link: 9, address: member.address }));
  const news = () => socket.heard.map((text) => JSON.parse(text)).filter(({ link }) => link === 9);
  await until(() => news().length === 3);
  expect(news().find(({ type }) => type === 'listening').address.host).toBe('127.0.0.1');
  expect(news().flatMap(({ ending, why }) => (ending ? `${ending}: ${why}` : []))).toEqual([refused, refused]);
  expect(decoy.connections).toBe(0);
});

test('a visitor can have only so many links, and dial each peer once', async () => {
  await connected();
  for (let link = 2; link <= 17; link++)
    socket.send(JSON.stringify({ type: 'listen', link, run: 'r', rank: 1, size: 2, endpoints: [] }));
  expect(await socket.ended).toMatch(/^4000 .*only 16 worlds/);
  const { member } = await connected();
  socket.send(JSON.stringify({ type: 'dial', link: 1, address: member.address }));
  expect(await socket.ended).toMatch(/^4000 .*each peer once/);
});

test("a visitor hears neither the token, nor the seals' secret, nor the rendezvous", async () => {
  const { rendezvous } = await connected();
  let jobInfo;
  const ask = async (connection) => {
    connection.send({ join: { version: PROTOCOL_VERSION } });
    ({ jobInfo } = await connection.receive());
    return true;
  };
  const search = searchesFor('test', { rendezvous, token: TOKEN })();
  (await search.find(ask, new AbortController().signal)).connection.close();
  const heard = socket.heard.join();
  expect([heard, jobInfo.secret]).toEqual([expect.stringContaining('"admitted"'), expect.stringMatching(/.{32}/)]);
  for (const secret of [TOKEN, jobInfo.secret, 'rendezvous']) expect(heard).not.toContain(secret);
});

test('a wrong token is explained to the server, and a missing job or gateway to the visitor', async () => {
  const { rendezvous } = await connected();
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const join = async (url, joinTimeoutMs) => init({ join: gateway(`${url}?key=hidden`), joinTimeoutMs });
  await expect(join((await startGateway({ rendezvous, token: 'another' })).url)).rejects.toThrow('cannot use its job');
  expect(warn.mock.calls).toEqual([[expect.stringContaining('their tokens differ'), 'TuttiWarning']]);

  const { url, attached } = await startGateway({ rendezvous: await newRendezvous() });
  await expect(join(url, 3000)).rejects.toThrow(`The gateway at ${url} has found no job`);
  await until(() => attached.visitors === 0);
  attached.close();
  await expect(join(url, 100)).rejects.toThrow(`No gateway answers at ${url}.`);
});

test('a job goes on after a visitor that has been invited sends garbage, at any step or in a stream', async () => {
  const rendezvous = await newRendezvous();
  const { url } = await startGateway({ rendezvous });
  const members = startMembers(rendezvous, 2, ['steps'], { TUTTI_SHARED_HEAP: '0' });
  const reaches = sizesOf(members[0]);
  await reaches(2);
  for (const value of [null, 'garbage'])
    // Opening a link takes this many exchanges.
    for (let spoilt = 0; spoilt < 6;) {
      const stop = new AbortController();
      let sent = 0;
      Watched.onNext = (next) => {
        next.edit = (request) => {
          const isValue = request.type === 'member' && 'value' in request.message;
          return isValue && sent++ === spoilt ? { ...request, message: { value } } : request;
        };
        void next.ended.then(() => stop.abort());
      };
      await init({ join: gateway(url), signal: stop.signal }).then(
        (comm) => comm.close(),
        () => {},
      );
      // On a slow machine, the member may have hung up before that step.
      if (sent > spoilt) spoilt++;
    }

  const babbling = await init({ join: gateway(url) });
  socket.send(Buffer.alloc(100, 0xff).fill(0, 0, 8).fill(1, 0, 1));
  await expect(babbling.recv(new Uint8Array(1), { from: 0 })).rejects.toThrow();
  await babbling.close();
  const honest = takeSteps({ join: gateway(url) });
  await reaches(3);
  const [state, other] = await finish(members);
  expect([other, await honest]).toEqual([state, state]);
});
