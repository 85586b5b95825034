import { randomBytes } from 'node:crypto';
import type { CacheKey } from '../core/model/cache-key.js';
import { variantName } from '../core/model/variant-info.js';

const HEAD = '{ns}:head';
const ENTRY_ENDING = /^(?::v:([^:]+))?(?::2)?(:l)?$/;

/** What a key in Redis holds. `variant` is its {@link variantName}. */
export type KeyRole =
  | { readonly kind: 'entry' | 'lease'; readonly key: string; readonly variant: string }
  | { readonly kind: 'filter'; readonly name: string };

/** The pattern, for SCAN or PUBSUB, that matches just this text. */
export function literal(text: string): string {
  return text.replace(/[\\*?[\]]/g, '\\$&');
}

/** Where an entry is kept while its first slot holds that of another release. */
export function secondSlotOf(entry: string): string {
  return `${entry}:2`;
}

/** Whether the entry under this name is valid only with its key's generation record. A delete removes the other itself. */
export function needsGeneration(entry: string): boolean {
  return entry[entry.length - 1] !== '}';
}

/** Matches the head of every namespace. */
export const ANY_HEAD_PATTERN = `*:${HEAD}`;

/** The key prefix and namespace that a head belongs to. */
export function ownerOfHead(head: string): string {
  return head.slice(0, -`:${HEAD}`.length);
}

/**
 * The names of a namespace's keys and channels.
 *
 * Users' text stands between braces, and nothing after the closing one holds a brace, so no two names can be confused.
 * Cluster hashes up to the first closing brace, which is the same for all keys of one entry, whatever its text holds.
 */
export class Keyspace {
  readonly head: string;
  readonly tags: string;
  /** Exists only while more tags are invalidated than the ledger holds. */
  readonly overflow: string;
  readonly instances: string;
  /** Exists only with `replicaLag`, or after the command has invalidated. */
  readonly lag: string;
  /** Exists from a `clear` until its entries have been removed. */
  readonly sweep: string;
  /** Pub/Sub knows no database numbers, so the number is part of the name. */
  readonly channel: string;
  /** A channel in the head's slot, for servers on which a script may publish to no other. */
  readonly headChannel: string;
  /** Matches every entry, lease and generation, and nothing else. */
  readonly entryPattern: string;
  /** Matches every key of the namespace. */
  readonly pattern: string;
  private readonly prefix: string;
  private readonly entryPrefix: string;
  private readonly filterPrefix: string;

  constructor(keyPrefix: string, namespace: string, database: number) {
    this.prefix = `${keyPrefix}${namespace.replace(/[%{}]/g, encodeURIComponent)}:`;
    this.entryPrefix = `${this.prefix}{e:`;
    this.filterPrefix = `${this.prefix}{b:`;
    this.head = this.prefix + HEAD;
    this.tags = `${this.prefix}{ns}:tags`;
    this.overflow = `${this.prefix}{ns}:overflow`;
    this.instances = `${this.prefix}{ns}:instances`;
    this.lag = `${this.prefix}{ns}:lag`;
    this.sweep = `${this.prefix}{ns}:sweep`;
    this.headChannel = `${this.prefix}{ns}:bus:${database}`;
    this.channel = `${this.prefix}bus:${database}`;
    this.entryPattern = this.entriesFrom('');
    this.pattern = `${literal(this.prefix)}{*`;
  }

  entry({ key, variant }: Pick<CacheKey, 'key' | 'variant'>): string {
    const plain = `${this.entryPrefix}${key}}`;
    return variant === '' ? plain : `${plain}:v:${variantName(variant)}`;
  }

  /** Matches what is kept for the keys that begin with `start`, and a few more: {@link roleOf} tells them apart. */
  entriesFrom(start: string): string {
    return `${literal(this.entryPrefix + start)}*`;
  }

  /** The same for one key. */
  entriesOf(key: string): string {
    return this.entriesFrom(`${key}}`);
  }

  /** Reads a name back; `undefined` for one that is no entry, lease or filter. */
  roleOf(name: string): KeyRole | undefined {
    const end = name.lastIndexOf('}');
    if (name.startsWith(this.filterPrefix) && end === name.length - 1) {
      return { kind: 'filter', name: name.slice(this.filterPrefix.length, end) };
    }
    const ending =
      name.startsWith(this.entryPrefix) && end >= this.entryPrefix.length && ENTRY_ENDING.exec(name.slice(end + 1));
    if (!ending) return undefined;
    return {
      kind: ending[2] ? 'lease' : 'entry',
      key: name.slice(this.entryPrefix.length, end),
      variant: ending[1] ?? '',
    };
  }

  /** The record that all variants of a key depend on, so that removing it invalidates them. */
  generation(key: string): string {
    return `${this.entryPrefix}${key}}:g`;
  }

  /** The Redis keys of one entry. They share a Cluster slot. */
  entryKeys(
    address: Pick<CacheKey, 'key' | 'variant'>,
    entry = this.entry(address),
  ): [entry: string, lease: string, generation: string] {
    return [entry, `${entry}:l`, this.generation(address.key)];
  }

  filterKeys(name: string): [bitmap: string, build: string, upload: string] {
    const bitmap = `${this.filterPrefix}${name}}`;
    return [bitmap, `${bitmap}:build`, `${bitmap}:upload`];
  }

  /** The start of a shard's own keys. The number is chosen so that they land on it. */
  shard(number: number): string {
    return `${this.prefix}{s:${number}}`;
  }

  bucket(name: string): string {
    return `${this.prefix}{r:${name}}`;
  }
}

/** The length of every token. */
export const TOKEN_LENGTH = 16;
const COUNTER_DIGITS = 5;
const FIRST = 36 ** (COUNTER_DIGITS - 1);
const LAST = 36 ** COUNTER_DIGITS - 1;

let prefix = '';
let counter = LAST;

/** A string that no instance has made before: 64 random bits and a counter. */
export function newToken(): string {
  if (counter === LAST) {
    prefix = randomBytes(8).toString('base64url');
    counter = FIRST;
  }
  return prefix + (++counter).toString(36);
}
