/** The usual start, with what lets the job grow later: it names the job, and listens for joiners if the settings say so. */
import { platform } from '#platform';
import type { Bootstrap } from '../../membership/bootstrap.js';
import type { FullContext } from '../../membership/create.js';
import type { Settings } from '../../membership/settings.js';
import { startWorld } from '../../membership/start.js';
import type { Endpoint } from './endpoint.js';
import { Identity, type JobName } from './identity.js';
import { JobState, jobStateOf } from './job-state.js';

/** `onArrived` is called once every rank has arrived. */
export async function startJob(
  bootstrap: Bootstrap,
  settings: Settings,
  identity = new Identity(),
  onArrived?: () => void,
): Promise<FullContext> {
  let name: JobName;
  let endpoint: Endpoint | undefined;
  const context = await startWorld(bootstrap, settings, {
    async arrived(exchange): Promise<void> {
      name = await identity.nameJob(exchange);
      onArrived?.();
      if (settings.elastic) endpoint = (await platform.elastic?.())?.endpointOf(bootstrap, settings);
    },
    newSession(backend, selection, trace) {
      const state = new JobState(settings, identity, backend, selection, bootstrap.localRank, trace);
      return state.newSession(() => bootstrap.release());
    },
    opened: () => identity.entered(name),
  });
  const state = jobStateOf(context);
  if (endpoint !== undefined && state.canGrow) await state.listen(endpoint);
  else endpoint?.close();
  return context;
}
