/** Looks up the hints of an annotation file, and remembers which of them were never used. */
import { names, type Hint } from '../annotations/language.js';

export class Hints {
  private readonly bySite = new Map<string, { readonly key: string; readonly hint: Hint }>();
  private readonly unusedKeys: Set<string>;

  constructor(hints: Readonly<Record<string, Hint>>) {
    this.unusedKeys = new Set(Object.keys(hints));
    for (const [key, hint] of Object.entries(hints)) {
      const [owners, members] = key.split('.').map(names);
      for (const owner of owners) for (const member of members) this.bySite.set(`${owner}.${member}`, { key, hint });
    }
  }

  of(owner: string, member: string): Hint {
    const found = this.bySite.get(`${owner}.${member}`) ?? this.bySite.get(`*.${member}`);
    if (found !== undefined) this.unusedKeys.delete(found.key);
    return found?.hint ?? {};
  }

  get unused(): string[] {
    return [...this.unusedKeys];
  }
}
