import { setTimeout as sleep } from 'node:timers/promises';
import type pg from 'pg';
import type { Random } from '../../chaos/random.js';
import { DELETED, now, SEEDED, type History } from './history.js';

export const WRITERS = 4;

/** Writes by plain SQL, and tells no instance. It owns the ids that leave `index` over, so it knows their versions. */
export class Writer {
  private readonly live: number[] = [];
  private nextId: number;
  private version = 1;

  constructor(
    index: number,
    private readonly pool: pg.Pool,
    private readonly random: Random,
    private readonly history: History,
  ) {
    for (let id = index; id < SEEDED; id += WRITERS) this.live.push(id);
    this.nextId = SEEDED + index;
  }

  /** A row that exists, or one of the last or next to be inserted. */
  idToRead(random: Random): number {
    return random.below(4) > 0 ? random.pick(this.live) : this.nextId + WRITERS * (3 - random.below(40));
  }

  /** One transaction of a few statements. Some stay open while later ones commit, and some are rolled back. */
  async transact(): Promise<void> {
    const { random, history } = this;
    const begunAt = now();
    const steps = Array.from({ length: 1 + random.below(5) }, () => this.step());
    const rollsBack = random.below(8) === 0;
    const pause = random.below(10) === 0 ? `SELECT pg_sleep(${random.below(60) / 1000})` : '';
    const sql = ['BEGIN', ...steps.map((step) => step.sql), pause, rollsBack ? 'ROLLBACK' : 'COMMIT'].join('; ');
    const results: any = await this.pool.query(sql).catch(() => sleep(50));
    if (rollsBack) return void (history.rolledBack += results ? steps.length : 0);
    const committedAt = results ? now() : Infinity;
    steps.forEach(({ id, version }, index) => {
      if (results?.[index + 1].rowCount === 0) return;
      history.writes.push({ id, version, begunAt, committedAt });
      if (results && version === DELETED) this.live.splice(this.live.indexOf(id), 1);
      else if (results && !this.live.includes(id)) this.live.push(id);
    });
  }

  private step(): { id: number; version: number; sql: string } {
    const kind = this.random.weighted({ update: 8, insert: 1, delete: this.live.length > SEEDED / WRITERS ? 2 : 0 });
    const id = kind === 'insert' ? (this.nextId += WRITERS) : this.random.pick(this.live);
    const version = kind === 'delete' ? DELETED : ++this.version;
    const sql = {
      update: `UPDATE items SET version = ${version} WHERE id = ${id}`,
      insert: `INSERT INTO items VALUES (${id}, ${version})`,
      delete: `DELETE FROM items WHERE id = ${id}`,
    }[kind];
    return { id, version, sql };
  }
}
