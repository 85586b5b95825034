import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { BloomSource, CacheEvict, CacheGuardService, CachePut } from 'nestjs-cache-guard';
import { gate, start } from './harness.js';

type Row = { id?: number };
type Work = () => Promise<Row>;

@Injectable()
class Rows {
  @BloomSource('rows', { capacity: 100 })
  ids() {
    return [];
  }

  @CacheEvict({ key: (row) => [`row:${row.id}`, 'list'] })
  async remove(row: Row, work: Work) {
    delete row.id;
    return work();
  }

  @CacheEvict({ key: 'list', tags: (result, id) => [`tag:${result!.id}`, `tag:${id}`] })
  async retag(_id: number, work: Work) {
    return work();
  }

  @CacheEvict({ key: 'list' })
  @CacheEvict({ tags: ['tag:1'] })
  @CachePut({ key: 'row:2' })
  async stacked() {
    return 'put';
  }

  @CacheEvict({ all: true })
  async wipe() {}

  @CacheEvict({ addTo: { bloom: 'rows', id: (row) => row.id! } })
  async create(work: Work) {
    return work();
  }

  @CachePut({ key: (id) => `row:${id}`, ttl: '1s', addTo: { bloom: 'rows', id: (row) => row.id! } })
  async save(_id: number, work: Work) {
    return work();
  }
}

const KEYS = ['row:1', 'row:2', 'row:3', 'list'];
const fail = () => Promise.reject(new Error('constraint'));

async function filled() {
  const app = await start({ providers: [Rows] });
  const cache: CacheGuardService = app.cache;
  for (const [index, key] of KEYS.entries()) await cache.set(key, 'old', { tags: [`tag:${index + 1}`] });
  const held = async () => (await Promise.all(KEYS.map((key) => cache.get(key)))).flatMap((v, i) => (v ? KEYS[i] : []));
  return { ...app, rows: app.get(Rows), held };
}

describe('@CacheEvict', () => {
  it('deletes its keys when the method has ended, as they were before it changed its arguments', async () => {
    const { rows, held } = await filled();
    const write = gate();
    const removed = rows.remove({ id: 1 }, () => write.opened.then(() => ({ id: 9 })));
    expect(await held()).toEqual(KEYS);
    write.open();
    expect([await removed, await held()]).toEqual([{ id: 9 }, ['row:2', 'row:3']]);
  });

  it('acts also when the method threw', async () => {
    const { rows, held } = await filled();
    await expect(rows.remove({ id: 1 }, fail)).rejects.toThrow('constraint');
    expect(await held()).toEqual(['row:2', 'row:3']);
  });

  it('invalidates tags made of the result and the arguments', async () => {
    const { rows, held } = await filled();
    await rows.retag(1, async () => ({ id: 2 }));
    expect(await held()).toEqual(['row:3']);
  });

  it('logs a tags function that throws, keeps the method’s outcome and still deletes its key', async () => {
    const { rows, held, logs } = await filled();
    await expect(rows.retag(1, fail)).rejects.toThrow('constraint');
    expect(await held()).not.toContain('list');
    expect(logs).toEqual([expect.stringContaining('Rows.retag could not apply "tags"')]);
  });

  it('clears the namespace, and stacks with other decorators', async () => {
    const { rows, held, cache } = await filled();
    await rows.stacked();
    expect([await held(), await cache.get('row:2')]).toEqual([['row:2', 'row:3'], 'put']);
    await rows.wipe();
    expect(await held()).toEqual([]);
  });

  it('waits for the end of a transaction', async () => {
    const { rows, held, cache } = await filled();
    const [evicted, commit] = [gate(), gate()];
    const transaction = cache.transaction(() =>
      rows
        .wipe()
        .then(evicted.open)
        .then(() => commit.opened),
    );
    await evicted.opened;
    expect(await held()).toEqual(KEYS);
    commit.open();
    await transaction;
    expect(await held()).toEqual([]);
  });

  it('adds a created row to its filter', async () => {
    const { rows, cache, logs } = await filled();
    await expect(rows.create(fail)).rejects.toThrow('constraint');
    expect(await cache.bloomFilter('rows').mightContain(7)).toBe(false);
    await rows.create(async () => ({ id: 7 }));
    expect([await cache.bloomFilter('rows').mightContain(7), logs]).toEqual([true, []]);
  });
});

describe('@CachePut', () => {
  it('stores the result under its policy, and adds it to its filter', async () => {
    const { rows, cache, clock } = await filled();
    await rows.save(1, async () => ({ id: 1 }));
    expect([await cache.get('row:1'), await cache.bloomFilter('rows').mightContain(1)]).toEqual([{ id: 1 }, true]);
    await clock.advance('1s');
    expect(await cache.get('row:1')).toBeUndefined();
  });

  it('deletes the key when the method threw', async () => {
    const { rows, held } = await filled();
    await expect(rows.save(1, fail)).rejects.toThrow('constraint');
    expect(await held()).not.toContain('row:1');
  });

  it('deletes the key when another write overlapped', async () => {
    const { rows, held } = await filled();
    const [began, end] = [gate(), gate()];
    const slow = rows.save(1, () => (began.open(), end.opened.then(() => ({ id: 1 }))));
    await began.opened;
    await rows.save(1, async () => ({ id: 2 }));
    end.open();
    await slow;
    expect(await held()).not.toContain('row:1');
  });
});
