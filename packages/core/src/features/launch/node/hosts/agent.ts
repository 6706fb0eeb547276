/**
 * The agent's program. It runs one host's ranks for as long as it hears from the launcher. Whenever it exits they are killed,
 * as under any launcher of Tutti's: by the agent itself, or else by its reaper.
 */
import { Readable } from 'node:stream';
import { INSTALLED_AT } from '../../../../node/installed.js';
import { messageOf } from '../../../../wording.js';
import type { JobSpec } from '../job.js';
import { RankProcesses } from '../rank-processes.js';
import { flagsAndSetup } from '../setup.js';
import { AgentOutput } from './agent-output.js';
import { AgentRequests } from './agent-requests.js';
import { FrameReader, writeFrame } from './frames.js';
import { HeartbeatFilter, SilenceWatch } from './heartbeat.js';
import {
  AGENT_PATIENCE,
  GREETING,
  HEARTBEAT_MS,
  READY,
  type AgentJob,
  type BootArguments,
  type FromAgent,
  type ToAgent,
} from './messages.js';

const send = (message: FromAgent): void => writeFrame(process.stdout, message);
const quit = (): never => process.exit(1);

const requests = new AgentRequests();
const input = new Readable({ read: () => send({ type: 'wants-input' }) });
let answering = Promise.resolve();
/** The launcher sends the job before any message that needs these. */
let output: AgentOutput;
let processes: RankProcesses;

function begin(job: AgentJob): void {
  output = new AgentOutput(job.terminals, send);
  const spec: JobSpec = {
    ...job.spec,
    mode: 'processes',
    launched: job.launched && { ...job.launched, program: new URL('rank-module.js', INSTALLED_AT) },
    input,
    output,
    report: (rank, report) => send({ type: 'report', rank, report }),
    heard: (rank, news) => send({ type: 'heard', rank, news }),
    exited: (rank, exit) => send({ type: 'exited', rank, exit }),
    killed: (ranks) => send({ type: 'killed', ranks }),
  };
  processes = new RankProcesses(spec, ...flagsAndSetup(spec, job.flags), job.world);
}

async function close(hasFailed: boolean): Promise<never> {
  // Another host may have kept the job from starting.
  await processes?.close(hasFailed);
  process.exit(0);
}

function receive(message: ToAgent): unknown {
  switch (message.type) {
    case 'request': {
      const handle = requests[message.name].bind(requests) as (...args: readonly unknown[]) => unknown;
      // The launcher matches answers to requests by their order.
      answering = answering.then(async () => send({ type: 'answer', value: await handle(...message.args) }));
      return answering;
    }
    case 'job':
      return begin(message.job);
    case 'run':
      return processes.run(message.rank, message.localRank, message.env);
    case 'send':
      return processes.send(message.rank, message.message);
    case 'kill':
      return processes.kill(message.rank);
    case 'stop':
    case 'interrupt':
    case 'signal':
      return processes.groups[message.type](message.signal);
    case 'input':
      return input.push(message.bytes ?? null);
    case 'credit':
      return output.addCredit(message.name, message.bytes);
    case 'close':
      return close(message.hasFailed);
  }
}

const { heartbeat } = JSON.parse(process.argv[1]) as BootArguments;
const filter = new HeartbeatFilter(Buffer.from(heartbeat, 'hex'));
const reader = new FrameReader<ToAgent>();
const silence = new SilenceWatch(AGENT_PATIENCE, quit);

process.title = 'tutti-host';
// The launcher names the host and the cause, such as a full disk, and then ends the connection.
process.on('uncaughtException', (error) => send({ type: 'failed', why: messageOf(error) }));
process.stdout.on('error', quit).write(`\n${GREETING}${READY}\n`);
process.stdin.on('error', quit).on('end', quit);
process.stdin.on('data', (bytes: Buffer) => {
  silence.heard();
  for (const piece of filter.feed(bytes)) reader.feed(piece).forEach(receive);
});
setInterval(() => send({ type: 'heartbeat' }), HEARTBEAT_MS);
