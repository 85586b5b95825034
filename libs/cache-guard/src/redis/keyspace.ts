import type { CacheKey } from '../core/model/cache-key.js';
import { digest } from '../values/keys.js';

const READABLE_VARIANT = /^[\w.-]{1,100}$/;

/**
 * The names of a namespace's keys and channels.
 *
 * Users' text stands between braces, and nothing after the closing one holds a brace, so no two names can be confused.
 * Cluster hashes up to the first closing brace, which is the same for all keys of one entry, whatever its text holds.
 */
export class Keyspace {
  readonly head: string;
  readonly tags: string;
  readonly instances: string;
  /** Exists only with `replicaLag`. */
  readonly lag: string;
  /** Exists from a `clear` until its entries have been removed. */
  readonly sweep: string;
  /** Pub/Sub knows no database numbers, so the number is part of the name. */
  readonly channel: string;
  /** A channel in the head's slot, for servers on which a script may publish to no other. */
  readonly headChannel: string;
  /** Matches every entry, lease and generation, and nothing else. */
  readonly entryPattern: string;
  private readonly prefix: string;
  private readonly entryPrefix: string;

  constructor(keyPrefix: string, namespace: string, database: number) {
    this.prefix = `${keyPrefix}${namespace.replace(/[%{}]/g, encodeURIComponent)}:`;
    this.entryPrefix = `${this.prefix}{e:`;
    this.head = `${this.prefix}{ns}:head`;
    this.tags = `${this.prefix}{ns}:tags`;
    this.instances = `${this.prefix}{ns}:instances`;
    this.lag = `${this.prefix}{ns}:lag`;
    this.sweep = `${this.prefix}{ns}:sweep`;
    this.headChannel = `${this.prefix}{ns}:bus:${database}`;
    this.channel = `${this.prefix}bus:${database}`;
    this.entryPattern = `${this.entryPrefix.replace(/[\\*?[\]]/g, '\\$&')}*`;
  }

  entry({ key, variant }: Pick<CacheKey, 'key' | 'variant'>): string {
    const plain = `${this.entryPrefix}${key}}`;
    if (variant === '') return plain;
    return `${plain}:v:${READABLE_VARIANT.test(variant) ? variant : `#${digest(variant)}`}`;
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
    const bitmap = `${this.prefix}{b:${name}}`;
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
