import { CacheGuardError } from '../../support/errors.js';
import { boundKey } from '../../values/keys.js';
import { Partitions } from './partitions.js';

/** Names one entry. */
export class CacheKey {
  constructor(
    /** What `delete` finds it by. */
    readonly key: string,
    /** Its scope, partition and version; `''` if it has none. */
    readonly variant: string,
    /** Key and variant as one string, unique on this instance. */
    readonly id: string,
    /** `false` where the caller has no partition, and so may neither read nor store an entry. */
    readonly cacheable: boolean,
    /** The partition that the variant belongs to. */
    readonly partition?: string | undefined,
  ) {}
}

/** A key from the user, checked and cut to size. */
export function checkedName(name: unknown, where: string): string {
  return boundKey(checkedText(name, where));
}

/** A key or tag from the user, as it was written. */
export function checkedText(name: unknown, where: string): string {
  if (typeof name === 'string') return name;
  const type = name === null ? 'null' : typeof name;
  throw new CacheGuardError('INVALID_USAGE', `Keys and tags are strings, but ${where} was given one of type ${type}.`);
}

/** The key that {@link CacheKeys.id} made this id from. */
export function keyOfId(id: string): string {
  return id.charCodeAt(0) === 0 ? id.slice(id.indexOf('.') + 1 + parseInt(id.slice(1), 10)) : id;
}

/** Keeps the entries of different scopes, partitions and versions apart. */
export class CacheKeys {
  readonly partitions: Partitions;
  private readonly versionPart: string;

  constructor(partition: (() => unknown) | undefined, version: string | number | undefined) {
    this.partitions = new Partitions(partition);
    this.versionPart = version === undefined ? '' : `v${String(version).length}.${version}`;
  }

  /** The variant that the caller may read; `undefined` if it needs a partition and has none, and so may read none. */
  variantOf(scope: string, partitioned: boolean): string | undefined {
    return this.variantIn(this.partitionOf(partitioned), scope, partitioned);
  }

  /** The same for a partition that is known already. */
  variantIn(partition: string | undefined, scope: string, partitioned: boolean): string | undefined {
    if (partition !== undefined) return boundKey(`p${partition.length}.${partition}${scope}`);
    if (partitioned && this.partitions.isRequired) return undefined;
    return scope === '' ? '' : boundKey(`s${scope}`);
  }

  /** The caller's partition, if it has one. */
  partitionOf(partitioned: boolean): string | undefined {
    return partitioned ? this.partitions.current() : undefined;
  }

  /** A bare key is its own id, unless it begins like a combined one. */
  id(key: string, variant: string): string {
    return variant === '' && key.charCodeAt(0) !== 0 ? key : `\0${variant.length}.${variant}${key}`;
  }

  /** The entry of this key that a caller with this scope and partition reads and writes. */
  ofCaller(key: string, scope: string, partition: string | undefined, partitioned: boolean): CacheKey {
    return this.of(key, this.variantIn(partition, scope, partitioned), partition);
  }

  /** The entry of this key that has this id. */
  fromId(key: string, id: string): CacheKey {
    return this.of(key, id === key ? '' : id.slice(id.indexOf('.') + 1, id.length - key.length));
  }

  of(key: string, variant: string | undefined, partition?: string): CacheKey {
    const own = variant ?? '';
    return new CacheKey(key, this.versionPart + own, this.id(key, own), variant !== undefined, partition);
  }
}

/**
 * What a key or tag that somebody has typed may be stored as. A long one is stored and listed as its hash, so text
 * that looks like a hash may be either a name from such a list or the app's own.
 */
export function storedNames(name: string, where: string): string[] {
  const stored = checkedName(name, where);
  const looksHashed = stored !== name && stored.length === name.length && name.isWellFormed();
  return looksHashed ? [name, stored] : [stored];
}
