/** Which GPU a rank takes. */
import type { Member } from '@tutti/core/backend';
import { describeGpu, type GpuFacts } from '../gpu/gpu.js';
import type { Libraries } from '../libraries.js';

/** The oldest GPUs that the kernels' PTX is for. */
const OLDEST_CAPABILITY = 70;

/** Ranks past the last GPU start again at the first, unless `auto` is trying the backend or the user chose the GPU. */
function ordinalOf({ gpus }: Libraries, self: Member): number {
  if (self.gpu < gpus) return self.gpu;
  const has = `this host has ${gpus} GPU${gpus === 1 ? '' : 's'}`;
  if (self.gpu !== self.localRank) throw new Error(`\`gpu\` is ${self.gpu}, but ${has}`);
  // A scheduler such as Slurm may show each process only its own GPU. The ranks find out when they compare UUIDs.
  const maySeeOnlyItsOwn = self.placement === 'processes' && Boolean(process.env.CUDA_VISIBLE_DEVICES);
  if (self.automatic && !maySeeOnlyItsOwn)
    throw new Error(`${has}, and so not one for each rank. Name the cuda backend to share them`);
  return self.gpu % gpus;
}

/** Picks this rank's GPU. The message of what it throws becomes the reason why the backend is passed over. */
export function chooseGpu(libraries: Libraries, self: Member): GpuFacts {
  const facts = describeGpu(libraries.cuda, ordinalOf(libraries, self));
  if (facts.capability >= OLDEST_CAPABILITY) return facts;
  throw new Error(`the ${facts.name} has compute capability ${(facts.capability / 10).toFixed(1)}, but 7.0 is needed`);
}
