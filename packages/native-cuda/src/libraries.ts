/** Finds the driver and NCCL, or says which is missing. */
import { pathVariable, reasonOf } from '@tutti/core/internal';
import { StatusError } from '@tutti/native-runtime';
import { loadCuda, CUDA_ERROR_NO_DEVICE, CUDA_ERROR_STUB_LIBRARY, type Cuda } from './generated/cuda/index.js';
import { loadNccl, type Nccl } from './generated/nccl/index.js';
import { native } from './native.js';

export interface Libraries {
  readonly cuda: Cuda;
  readonly nccl: Nccl;
  readonly gpus: number;
  /** The libraries' own codes: 12020 for CUDA 12.2, and 22703 for NCCL 2.27.3. */
  readonly cudaVersion: number;
  readonly ncclVersion: number;
}

const OLDEST_CUDA = 11_040;
/** Earlier versions keep a group's state in its thread, so a second communicator that does not block can crash them. */
const OLDEST_NCCL = 22_700;

/** Once the libraries are open, these stay the paths that they were opened by. */
export const cudaPath = (): string => opened?.paths[0] ?? pathVariable('TUTTI_CUDA_LIBRARY') ?? 'libcuda.so.1';
export const ncclPath = (): string => opened?.paths[1] ?? pathVariable('TUTTI_NCCL_LIBRARY') ?? 'libnccl.so.2';

export const cudaVersionText = (code: number): string => `${Math.floor(code / 1000)}.${Math.floor(code / 10) % 100}`;

export const ncclVersionText = (code: number): string =>
  [code / 10_000, (code % 10_000) / 100, code % 100].map(Math.floor).join('.');

export const textOf = (thrown: unknown): string => reasonOf(thrown).replace(/\.$/, '');

function openDriver(): Pick<Libraries, 'cuda' | 'gpus' | 'cudaVersion'> {
  // A missing addon has advice of its own, which is not to install the driver.
  native();
  const path = cudaPath();
  let cuda: Cuda;
  let gpus = 0;
  try {
    cuda = loadCuda(path);
  } catch (cause) {
    throw new Error(`${textOf(cause)}. Install the NVIDIA driver, or set TUTTI_CUDA_LIBRARY`, { cause });
  }
  try {
    cuda.cuInit(0);
    gpus = cuda.cuDeviceGetCount();
  } catch (cause) {
    const status = cause instanceof StatusError ? cause.status : undefined;
    if (status === CUDA_ERROR_STUB_LIBRARY) throw new Error(`${path} is a stub, not the NVIDIA driver`, { cause });
    if (status !== CUDA_ERROR_NO_DEVICE)
      throw new Error(`the NVIDIA driver does not work: ${textOf(cause)}`, { cause });
  }
  if (gpus === 0) throw new Error('the NVIDIA driver finds no GPU. Check CUDA_VISIBLE_DEVICES');
  const cudaVersion = cuda.cuDriverGetVersion();
  if (cudaVersion < OLDEST_CUDA)
    throw new Error(
      `the driver has CUDA ${cudaVersionText(cudaVersion)}, but ${cudaVersionText(OLDEST_CUDA)} is needed`,
    );
  return { cuda, gpus, cudaVersion };
}

export function openNccl(): Pick<Libraries, 'nccl' | 'ncclVersion'> {
  let nccl: Nccl;
  try {
    nccl = loadNccl(ncclPath());
  } catch (cause) {
    const advice = /CXXABI|GLIBCXX/.test(textOf(cause))
      ? 'It needs a newer libstdc++ than Node has loaded: name one in LD_PRELOAD, or use an NCCL built for this system'
      : 'Install NCCL, or set TUTTI_NCCL_LIBRARY';
    throw new Error(`${textOf(cause)}. ${advice}`, { cause });
  }
  const ncclVersion = nccl.ncclGetVersion();
  if (ncclVersion < OLDEST_NCCL)
    throw new Error(`NCCL is ${ncclVersionText(ncclVersion)}, but ${ncclVersionText(OLDEST_NCCL)} or later is needed`);
  return { nccl, ncclVersion };
}

let opened: (Libraries & { readonly paths: readonly string[] }) | undefined;

/** Loads the driver and NCCL. The message of what it throws becomes the reason why the backend is passed over. */
export function openLibraries(): Libraries {
  opened ??= { ...openDriver(), ...openNccl(), paths: [cudaPath(), ncclPath()] };
  return opened;
}
