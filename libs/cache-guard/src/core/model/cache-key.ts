import { CacheGuardError } from '../../support/errors.js';
import { boundKey } from '../../values/keys.js';

/** Where one entry lives. */
export interface CacheKey {
  /** What `delete` finds it by. */
  readonly key: string;
  /** Its scope, partition and version; `''` if it has none. */
  readonly variant: string;
  /** Key and variant as one string, unique on this instance. */
  readonly id: string;
}

/** A key or tag from the user, checked and cut to size. */
export function checkedName(name: unknown, where: string): string {
  if (typeof name === 'string') return boundKey(name);
  const type = name === null ? 'null' : typeof name;
  throw new CacheGuardError('INVALID_USAGE', `Keys and tags are strings, but ${where} was given one of type ${type}.`);
}

/** Keeps the entries of different scopes, partitions and versions apart. */
export class CacheKeys {
  private readonly versionPart: string;

  constructor(
    private readonly partition: (() => string | undefined) | undefined,
    version: string | number | undefined,
  ) {
    this.versionPart = version === undefined ? '' : `v${String(version).length}.${version}`;
  }

  /** Whose entry the caller may see; `undefined` if it has no partition, and so may see none. */
  audience(scope: string, partitioned: boolean): string | undefined {
    if (this.partition === undefined || !partitioned) return scope === '' ? '' : boundKey(`s${scope}`);
    const partition: unknown = this.partition();
    if (typeof partition === 'string') return boundKey(`p${partition.length}.${partition}${scope}`);
    if (partition === undefined || partition === null) return undefined;
    throw new CacheGuardError(
      'INVALID_USAGE',
      `partition() must return a string or undefined, not ${typeof partition}.`,
    );
  }

  /** A bare key is its own id, unless it begins like a combined one. */
  id(key: string, audience: string): string {
    return audience === '' && key.charCodeAt(0) !== 0 ? key : `\0${audience.length}.${audience}${key}`;
  }

  address(key: string, audience: string): CacheKey {
    return { key, variant: this.versionPart + audience, id: this.id(key, audience) };
  }
}
