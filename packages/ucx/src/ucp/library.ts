/** Finds and loads libucp. */
import { existsSync } from 'node:fs';
import { pathVariable } from '@tutti/core/internal';
import { nativePackage } from '../generated/package.js';
import { loadUcp, type Ucp } from '../generated/ucp/index.js';
import { native } from './native.js';

export interface Library {
  readonly ucp: Ucp;
  readonly path: string;
  readonly version: string;
  readonly minor: number;
}

const OLDEST_MINOR = 13;
/** A checkout's build links the pinned UCX here. A packed package has no such folder. */
const PINNED = 'build/ucx/lib/libucp.so.0';
const ADVICE =
  `Install UCX 1.${OLDEST_MINOR} or later (apt install libucx0, dnf install ucx, or conda install -c conda-forge ucx), ` +
  'or set TUTTI_UCX_LIBRARY to the path of libucp.so.0';

let loaded: Library | undefined;

/** Throws an error whose message says what is missing, and how to get it. */
export function loadLibrary(): Library {
  if (loaded !== undefined) return loaded;
  // A missing addon has advice of its own.
  native();
  const path =
    pathVariable('TUTTI_UCX_LIBRARY') ??
    (existsSync(nativePackage.pathOf(PINNED)) ? nativePackage.pathOf(PINNED) : 'libucp.so.0');
  let ucp: Ucp;
  try {
    ucp = loadUcp(path);
  } catch (cause) {
    throw new Error(`libucp cannot be loaded: ${((cause as Error).cause as Error).message}. ${ADVICE}`, { cause });
  }
  if (!ucp.has('ucp_get_version')) throw new Error(`${path} is not libucp. ${ADVICE}`);
  const { major_version: major, minor_version: minor, release_number: release } = ucp.ucp_get_version();
  const version = `${major}.${minor}.${release}`;
  if (major !== 1 || minor < OLDEST_MINOR) throw new Error(`${path} is UCX ${version}. ${ADVICE}`);
  loaded = { ucp, path, version, minor };
  return loaded;
}
