import { CLEAR, type Change } from '../../core/model/change.js';

const MOST_CHANGES = 10_000;

/** Changes to send later, each once. Too many become one `clear`, which covers them all. */
export class ChangeSet {
  private readonly changes = new Map<string, Change>();
  private clears = false;

  get size(): number {
    return this.clears ? 1 : this.changes.size;
  }

  add(changes: Iterable<Change>): void {
    for (const { kind, name } of changes) {
      if (this.clears) return;
      if (kind !== 'forget') this.changes.set(`${kind} ${name}`, { kind, name });
      if (kind === 'clear' || this.changes.size > MOST_CHANGES) {
        this.clears = true;
        this.changes.clear();
      }
    }
  }

  /** Empties the set and returns what it held. */
  take(): Change[] {
    const taken = this.clears ? [CLEAR] : [...this.changes.values()];
    this.clears = false;
    this.changes.clear();
    return taken;
  }
}
