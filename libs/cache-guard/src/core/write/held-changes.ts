import { CLEAR, type Change } from '../model/change.js';

/** Invalidations that are still to be made, each once. */
export class HeldChanges {
  private readonly keys = new Map<string, Change>();
  private readonly tags = new Map<string, Change>();
  private clears = false;

  add(changes: readonly Change[]): void {
    for (const change of changes) {
      const { kind, name } = change;
      if (kind === 'clear') this.clears = true;
      else if (kind === 'tag') this.tags.set(name, change);
      // A fill may take the place of a real delete here, so it must be sent as one.
      else if (kind === 'delete' || !this.keys.has(name)) this.keys.set(name, change.isFill ? { kind, name } : change);
    }
    if (!this.clears) return;
    this.keys.clear();
    this.tags.clear();
  }

  /** Whether they reach an entry with this key and these tags. */
  invalidate(key: string, tags: readonly string[]): boolean {
    return this.clears || this.keys.has(key) || tags.some((tag) => this.tags.has(tag));
  }

  list(): Change[] {
    return this.clears ? [CLEAR] : [...this.tags.values(), ...this.keys.values()];
  }
}
