import { ChangeSet, CLEAR, type Change } from '../model/change.js';

/** A transaction that is open for more invalidations than this is told to clear everything. */
const MOST_CHANGES = 100_000;
const COMPACT_AT = 1.5 * MOST_CHANGES;

/** This instance's invalidations since the oldest open transaction began. All transactions read the one copy. */
export class ChangeLog {
  private changes: Change[] = [];
  private positions: number[] = [];
  /** Where each reader began, oldest first. */
  private readonly readers = new Map<object, number>();
  private position = 0;
  private forgottenUpTo = 0;

  /** How many changes it holds. */
  get size(): number {
    return this.changes.length;
  }

  add(changes: readonly Change[]): void {
    if (this.readers.size === 0) return;
    this.position++;
    for (const change of changes) {
      this.changes.push(change);
      this.positions.push(this.position);
    }
    if (this.size > COMPACT_AT) this.compact();
  }

  /** Keeps the changes from now on, until `reader` is released. */
  retain(reader: object): void {
    this.readers.set(reader, this.position);
  }

  release(reader: object): void {
    this.readers.delete(reader);
    const [oldest = this.position] = this.readers.values();
    if (this.size > 0 && this.positions[0]! <= oldest) this.drop(this.indexAfter(oldest));
  }

  /** The changes since the oldest of these readers began, each once. */
  since(readers: readonly object[]): Change[] {
    const start = readers.reduce<number>((least, reader) => Math.min(least, this.readers.get(reader)!), Infinity);
    if (start < this.forgottenUpTo) return [CLEAR];
    const distinct = new ChangeSet();
    distinct.add(this.changes.slice(this.indexAfter(start)));
    return [...distinct];
  }

  /** Keeps only the last of equal changes, and then forgets the oldest. */
  private compact(): void {
    const ids = this.changes.map(({ kind, name }) => `${kind}:${name}`);
    const lastIndexes = new Map(ids.map((id, index) => [id, index]));
    const isLast = (_: unknown, index: number): boolean => lastIndexes.get(ids[index]!) === index;
    this.changes = this.changes.filter(isLast);
    this.positions = this.positions.filter(isLast);
    const excess = this.size - MOST_CHANGES;
    if (excess <= 0) return;
    this.forgottenUpTo = this.positions[excess - 1]!;
    this.drop(excess);
  }

  private drop(count: number): void {
    this.changes = this.changes.slice(count);
    this.positions = this.positions.slice(count);
  }

  private indexAfter(position: number): number {
    let index = this.size;
    while (index > 0 && this.positions[index - 1]! > position) index--;
    return index;
  }
}
