import { setTimeout as sleep } from 'node:timers/promises';
import type { BatchPolicy, CacheGuardService } from 'nestjs-cache-guard';
import { now, type Peer } from '../support/peer.js';
import type { Entry, ReadMethod } from './history.js';
import type { Coordinator } from './instances.js';
import { keyOf, kindOf, rowsOf } from './items.js';
import { PAGES } from './pages.js';
import type { Site } from './site.js';
import { ownerOf, policyOf, type Value } from './values.js';

/** A fallible row's load fails if it takes longer than this. */
const FAILS_AFTER_MS = 15;

/** What a fallible row's loader throws. */
export const SOURCE_ERROR = new Error('the source failed');

/** Who reads, and how long the source takes for them. */
export interface Caller {
  tenant: string;
  loadMs: number;
  /** Set inside a transaction, whose loads see data that nobody else may. */
  transaction?: string;
}

/** A worker's reads and their loaders. It records both. */
export class Reader {
  constructor(
    private readonly cache: CacheGuardService,
    private readonly site: Site,
    private readonly coordinator: Peer<Coordinator>,
    private readonly instance: number,
    private readonly entries: Entry[],
  ) {}

  /** Reads items through the cache: all in one batch, which takes the first one's policy, or each on its own. */
  async read(method: ReadMethod, items: number[], caller: Caller): Promise<(Value | undefined)[]> {
    if (method !== 'getOrLoadMany') return Promise.all(items.map((item) => this.readOne(method, item, caller)));
    const load = async (ids: number[]) => new Map((await this.load(ids, caller)).map((value) => [value.item, value]));
    const policy = { ...policyOf(items[0]!), key: keyOf } as BatchPolicy<number, Value>;
    const start = now();
    const values = await this.cache.getOrLoadMany(items, load, policy);
    return items.map((item, index) => this.record(method, item, values[index], caller, start));
  }

  /** Reads an item through its `edge` route. */
  async visit(item: number, caller: Caller): Promise<void> {
    const start = now();
    const answer = await this.site.get(item, caller, async () => (await this.load([item], caller))[0]!);
    this.record('getOrLoad', item, answer.value, caller, start, answer.atEdge);
  }

  private async readOne(method: ReadMethod, item: number, caller: Caller): Promise<Value | undefined> {
    const load = async () => (await this.load([item], caller))[0]!;
    const start = now();
    const value = await (method === 'get'
      ? this.cache.get<Value>(keyOf(item))
      : this.cache.getOrLoad(keyOf(item), load, policyOf(item)));
    return this.record(method, item, value, caller, start);
  }

  private record(
    method: ReadMethod,
    item: number,
    value: Value | undefined,
    caller: Caller,
    start: number,
    atEdge?: boolean,
  ) {
    const { tenant, transaction } = caller;
    if (value ? !isAnswerFor(item, tenant, value) : method !== 'get')
      throw new Error(`${keyOf(item)} of '${tenant}' was answered with ${JSON.stringify(value)}`);
    const seen = { versions: value?.versions ?? [], uncommittedIn: value?.uncommittedIn, atEdge };
    this.entries.push({ type: 'read', instance: this.instance, item, ...seen, transaction, start, end: now() });
    return value;
  }

  private async load(items: number[], caller: Caller): Promise<Value[]> {
    const start = now();
    let failed = true;
    try {
      const values = await (PAGES.has(items[0]!) ? this.loadPages(items, caller) : this.loadRows(items, caller));
      failed = false;
      return values;
    } finally {
      // A transaction's loads are its own, and are meant to run beside the others.
      for (const item of caller.transaction ? [] : items) {
        const tenant = ownerOf(item, caller.tenant);
        this.entries.push({ type: 'load', instance: this.instance, item, tenant, failed, start, end: now() });
      }
    }
  }

  private async loadRows(rows: number[], { tenant, loadMs, transaction }: Caller): Promise<Value[]> {
    const versions = await this.coordinator.call('read', rows);
    await sleep(loadMs);
    if (kindOf(rows[0]!) === 'fallible' && loadMs > FAILS_AFTER_MS && !transaction) throw SOURCE_ERROR;
    return rows.map((row, index) => ({
      item: row,
      tenant: ownerOf(row, tenant),
      versions: [[row, versions[index]!]],
      uncommittedIn: transaction,
    }));
  }

  private async loadPages(pages: number[], caller: Caller): Promise<Value[]> {
    const values = await Promise.all(pages.map((page) => this.buildPage(page, caller)));
    // Time for a write to land between the reads of the parts and the store of the page.
    await sleep(caller.loadMs);
    return values;
  }

  private async buildPage(page: number, caller: Caller): Promise<Value> {
    const { parts, method } = PAGES.get(page)!;
    const found = new Map<number, Value>();
    // One call for each kind, because a batch has one policy.
    for (const kind of new Set(parts.map(kindOf))) {
      const alike = parts.filter((part) => kindOf(part) === kind);
      for (const [index, value] of (await this.read(method, alike, caller)).entries()) {
        const part = alike[index]!;
        found.set(part, value ?? (await this.readOne('getOrLoad', part, caller))!);
      }
    }
    const versions = parts.flatMap((part) => found.get(part)!.versions);
    return { item: page, tenant: ownerOf(page, caller.tenant), versions, uncommittedIn: caller.transaction };
  }
}

function isAnswerFor(item: number, tenant: string, value: Value): boolean {
  const rows = value.versions.map(([row]) => row);
  return value.item === item && value.tenant === ownerOf(item, tenant) && rows.join() === rowsOf(item).join();
}
