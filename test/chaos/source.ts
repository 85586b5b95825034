import { now } from '../support/peer.js';
import type { Write } from './history.js';
import { ALL_ROWS } from './rows.js';

/** The database: a version for each row, which only grows. It keeps the record of the writes. */
export class Source {
  readonly writes: Write[] = [];
  private readonly versions = ALL_ROWS.map(() => 0);
  // A row is locked from its change to the end of the `set` that follows. Otherwise a writer could be overtaken and
  // store an old version itself, which no cache can help.
  private readonly locks = new Map<number, Write>();

  read(rows: number[]): number[] {
    return rows.map((row) => this.versions[row]!);
  }

  /** Changes the rows that are not locked. A `set` of a locked row becomes a `delete`. */
  beginWrite(
    instance: number,
    wanted: Write['method'],
    rows: number[],
    inTransaction: boolean,
  ): Pick<Write, 'id' | 'method' | 'versions'> {
    const method = wanted === 'set' && this.locks.has(rows[0]!) ? 'delete' : wanted;
    for (const row of rows) if (!this.locks.has(row)) this.versions[row]!++;
    const versions = rows.map((row): [number, number] => [row, this.versions[row]!]);
    const begun = { id: this.writes.length, method, versions };
    const write: Write = {
      ...begun,
      type: 'write',
      instance,
      inTransaction,
      start: now(),
      end: Infinity,
      propagated: false,
    };
    this.writes.push(write);
    if (method === 'set') this.locks.set(rows[0]!, write);
    return begun;
  }

  endWrite(id: number, end: number, propagated: boolean): void {
    Object.assign(this.writes[id]!, { end, propagated });
    this.unlock((write) => write.id === id);
  }

  /** Frees what a killed instance held. */
  forget(instance: number): void {
    this.unlock((write) => write.instance === instance);
  }

  private unlock(ended: (write: Write) => boolean): void {
    for (const [row, write] of this.locks) if (ended(write)) this.locks.delete(row);
  }
}
