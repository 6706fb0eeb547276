// Generated from the package's name by `npm run codegen`. Do not edit.
import type { Addon } from '@tutti/native-runtime';
import { NativePackage } from '@tutti/native-runtime/loader';

export const nativePackage = new NativePackage<Addon>('@tutti/ucx', import.meta.url);
