import { CacheGuardError } from '../../support/errors.js';
import { ownerText } from '../../support/owner.js';
import { boundKey } from '../../values/keys.js';

/** Names one entry. */
export interface CacheKey {
  /** What `delete` finds it by. */
  readonly key: string;
  /** Its scope, partition and version; `''` if it has none. */
  readonly variant: string;
  /** Key and variant as one string, unique on this instance. */
  readonly id: string;
  /** `false` where the caller has no partition, and so may neither read nor store an entry. */
  readonly cacheable: boolean;
}

/** A key or tag from the user, checked and cut to size. */
export function checkedName(name: unknown, where: string): string {
  if (typeof name === 'string') return boundKey(name);
  const type = name === null ? 'null' : typeof name;
  throw new CacheGuardError('INVALID_USAGE', `Keys and tags are strings, but ${where} was given one of type ${type}.`);
}

/** The key that {@link CacheKeys.id} made this id from. */
export function keyOfId(id: string): string {
  return id.charCodeAt(0) === 0 ? id.slice(id.indexOf('.') + 1 + parseInt(id.slice(1), 10)) : id;
}

/** Keeps the entries of different scopes, partitions and versions apart. */
export class CacheKeys {
  private readonly versionPart: string;

  constructor(
    private readonly partition: (() => unknown) | undefined,
    version: string | number | undefined,
  ) {
    this.versionPart = version === undefined ? '' : `v${String(version).length}.${version}`;
  }

  /** The variant that the caller may read; `undefined` if it has no partition, and so may read none. */
  variantOf(scope: string, partitioned: boolean): string | undefined {
    if (this.partition === undefined || !partitioned) return scope === '' ? '' : boundKey(`s${scope}`);
    const partition = this.partitionOf(true);
    return partition === undefined ? undefined : boundKey(`p${partition.length}.${partition}${scope}`);
  }

  /** The caller's partition, if it has one. */
  partitionOf(partitioned: boolean): string | undefined {
    const given = partitioned ? this.partition?.() : undefined;
    const partition = ownerText(given);
    if (partition !== undefined || given === undefined || given === null) return partition;
    const expected = 'a string, a number, a BigInt, an ObjectId or undefined';
    throw new CacheGuardError('INVALID_USAGE', `partition() must return ${expected}, not this ${typeof given}.`);
  }

  /** A bare key is its own id, unless it begins like a combined one. */
  id(key: string, variant: string): string {
    return variant === '' && key.charCodeAt(0) !== 0 ? key : `\0${variant.length}.${variant}${key}`;
  }

  /** The entry of this key that has this id. */
  fromId(key: string, id: string): CacheKey {
    return this.of(key, id === key ? '' : id.slice(id.indexOf('.') + 1, id.length - key.length));
  }

  of(key: string, variant: string | undefined): CacheKey {
    const own = variant ?? '';
    return { key, variant: this.versionPart + own, id: this.id(key, own), cacheable: variant !== undefined };
  }
}
