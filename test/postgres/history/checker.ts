import { DELETED, SEEDED, type History, type Read, type Write } from './history.js';

/** The name of the one fault that stops the clock: no instance can learn of a change while it lasts. */
export const POSTGRES_RESTART = 'PostgreSQL restarts';

/** A read that breaks a promise. */
export interface Violation {
  promise: 'stale after the bound' | 'stale after sync()' | 'never committed';
  read: Read;
}

/** Judges every read. `stalestMs` is the longest that any old value was served after the commit that replaced it. */
export function check({ writes, reads, faults }: History, boundMs: number) {
  const outages = faults.filter(({ name }) => name === POSTGRES_RESTART);
  const byId = new Map<number, Write[]>();
  for (let id = 0; id < SEEDED; id++) byId.set(id, [{ id, version: 1, begunAt: 0, committedAt: 0 }]);
  for (const write of writes) byId.set(write.id, [...(byId.get(write.id) ?? []), write]);

  const violations: Violation[] = [];
  let stalestMs = 0;
  for (const read of reads) {
    const ofRow = byId.get(read.id) ?? [];
    const mayBeDeleted = ofRow.some(({ version, begunAt }) => version === DELETED && begunAt < read.end);
    const seen = read.version ?? (mayBeDeleted ? DELETED : 0);
    if (seen !== 0 && !ofRow.some(({ version }) => version === seen))
      violations.push({ promise: 'never committed', read });

    const replacedAt = Math.min(...ofRow.filter(({ version }) => version > seen).map(({ committedAt }) => committedAt));
    let dueFrom = replacedAt;
    for (const { start, end } of outages) if (start < dueFrom + boundMs) dueFrom = Math.max(dueFrom, end);
    stalestMs = Math.max(stalestMs, read.start - dueFrom);
    if (replacedAt < (read.syncedAt ?? 0)) violations.push({ promise: 'stale after sync()', read });
    else if (read.start - dueFrom > boundMs) violations.push({ promise: 'stale after the bound', read });
  }
  return { violations, stalestMs };
}
