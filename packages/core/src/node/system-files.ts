import { readFileSync } from 'node:fs';

/** One of Linux's files in /proc or /sys. It is empty on other systems, and where this process may not read it. */
export function systemFile(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}
