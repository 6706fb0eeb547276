// A test that is about one transport names it in a variable, and its ranks check that they got it.
export const on = (transport, env = {}) => ({ ...env, TUTTI_TEST_TRANSPORT: transport });
export const OVER_TCP = on('tcp', { TUTTI_SHARED_HEAP: '0' });

export function checkTransport(comm) {
  const [wanted, { transport }] = [process.env.TUTTI_TEST_TRANSPORT, comm.selection.details];
  if (wanted !== undefined && transport !== wanted)
    throw new Error(`The transport is ${transport}, and not ${wanted}.`);
  return comm;
}
