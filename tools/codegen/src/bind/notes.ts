/** Looks up the notes of an annotation file, and remembers which were never of use. */
import { names, type Note } from '../annotations/language.js';

export class Notes {
  private readonly bySite = new Map<string, { readonly key: string; readonly note: Note }>();
  private readonly unusedKeys: Set<string>;

  constructor(notes: Readonly<Record<string, Note>>) {
    this.unusedKeys = new Set(Object.keys(notes));
    for (const [key, note] of Object.entries(notes)) {
      const [owners, members] = key.split('.').map(names);
      for (const owner of owners) for (const member of members) this.bySite.set(`${owner}.${member}`, { key, note });
    }
  }

  of(owner: string, member: string): Note {
    const found = this.bySite.get(`${owner}.${member}`) ?? this.bySite.get(`*.${member}`);
    if (found !== undefined) this.unusedKeys.delete(found.key);
    return found?.note ?? {};
  }

  get unused(): string[] {
    return [...this.unusedKeys];
  }
}
