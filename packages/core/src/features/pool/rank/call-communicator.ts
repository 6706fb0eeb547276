/** The communicator that a pool gives to a call on one rank. Such calls overlap in no fixed order, so none may be collective. */
import { TuttiError } from '../../../errors.js';
import type { Communicator } from '../../communicator/types.js';
import type { Run } from './run.js';

/** All other methods are collective, or would end the communicator for later calls. */
const LOCAL = /^(alloc|free|send|recv|probe|sendRecv|sendObject|recvObject|explain|stats|preMulSum)$/;

export function withoutCollectives(comm: Communicator, run: Run): Communicator {
  return new Proxy(comm, {
    get(_, name): unknown {
      if (name === 'signal') return run.signal;
      const value: unknown = Reflect.get(comm, name);
      if (typeof value !== 'function' || name in Object.prototype) return value;
      if (LOCAL.test(String(name))) return value.bind(comm);
      return (): never => {
        const message = `${String(name)}: a call by \`at\` or \`any\` runs on one rank, and cannot use this. Call it by \`pool.all\`.`;
        throw new TuttiError('ERR_UNSUPPORTED', message);
      };
    },
  });
}
