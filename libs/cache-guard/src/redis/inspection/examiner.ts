import { NONE } from '../../core/model/dependencies.js';
import { variantParts } from '../../core/model/variant-info.js';
import type { Outbox } from '../bus/outbox.js';
import type { Router } from '../connection/router.js';
import { decodeEntry, decodeUnchecked, entryIdOf, inPartition, type DecodedEntry } from '../entries/entry-format.js';
import type { EntryValidator, HeadReader } from '../entries/entry-validator.js';
import { needsGeneration } from '../keyspace.js';
import type { Namespace } from '../namespace.js';
import { stateByAge, type Finding, type State } from './finding.js';
import { readHeaders, type Header, type Place } from './headers.js';

/** Judges entries by the checks that a read makes, but takes no lease, fetches no value and writes nothing. */
export class Examiner {
  constructor(
    private readonly namespace: Namespace,
    private readonly router: Router,
    private readonly head: HeadReader,
    private readonly validator: EntryValidator,
    private readonly outbox: Pick<Outbox, 'unsent'>,
  ) {}

  /** Examines entries of one shard, a slice at a time. */
  async *examine(places: readonly Place[]): AsyncGenerator<Finding[]> {
    for await (const headers of readHeaders(this.router, this.namespace.keys, places)) yield await this.judge(headers);
  }

  /** The tags and keys by which an entry is invalid. Each is checked as if the entry had no other. */
  async causesOf(entry: DecodedEntry): Promise<{ tags: string[]; keys: string[] }> {
    type Trial = { name: string; stored: DecodedEntry | undefined };
    const bare = { ...entry, tags: NONE, builtFrom: NONE, generations: NONE };
    const tags = entry.tags.map((name): Trial => ({ name, stored: { ...bare, tags: [name] } }));
    const keys = entry.builtFrom.map((name, at): Trial => {
      return { name, stored: { ...bare, builtFrom: [name], generations: [entry.generations[at]!] } };
    });
    const version = await this.head.fetch(true);
    if (version) await this.validator.dropInvalidated([...tags, ...keys], version, this.outbox.unsent);
    const failed = (trials: Trial[]): string[] => trials.flatMap(({ name, stored }) => (stored ? [] : name));
    return { tags: failed(tags), keys: failed(keys) };
  }

  /** The value's text; `undefined` if the entry has been replaced since it was examined. */
  async valueOf({ name, entryId }: Finding): Promise<string | undefined> {
    const [raw] =
      (await this.router.use(name, (connection) => connection.read<(string | null)[]>('mget', [name]))) ?? [];
    return raw && entryIdOf(raw) === entryId ? decodeUnchecked(raw, 0)?.text : undefined;
  }

  private async judge(headers: readonly Header[]): Promise<Finding[]> {
    const { unsent } = this.outbox;
    // After the entries, so that none is newer than the head.
    const version = await this.head.fetch(true);
    const now = this.namespace.clock.now();
    const rows = headers.map((header) => {
      const { place, text, record } = header;
      const isReadable = version && text && !unsent.some((set) => set.touchesKey(place.key));
      const entry = isReadable
        ? decodeEntry(text, version.epoch, needsGeneration(place.name) ? record : '', now)
        : undefined;
      const { partition } = variantParts(place.variant);
      const valid = entry && partition !== undefined ? inPartition(entry, partition, now) : entry;
      return { header, valid, stored: valid };
    });
    const unchecked = new Set(version ? await this.validator.dropInvalidated(rows, version, unsent) : rows);
    return rows.map((row) => {
      const { place, text, bytes } = row.header;
      const refused = text && !row.valid ? decodeUnchecked(text, now) : undefined;
      let state: State;
      if (text === undefined || unchecked.has(row)) state = 'unchecked';
      else if (row.valid) state = row.stored ? stateByAge(row.stored) : 'invalidated';
      else if (refused) state = refused.epoch === version?.epoch ? 'deleted' : 'cleared';
      else state = 'unreadable';
      const { name, key, variant } = place;
      return { name, key, variant, state, entryId: entryIdOf(text ?? null), bytes, entry: row.valid ?? refused };
    });
  }
}
