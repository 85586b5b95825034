/** Stands for every key and tag, where an entry was built from too many to list. */
export const EVERYTHING = 'everything';

/** An empty list of keys or tags. */
export const NONE: readonly string[] = [];

/** The digests of the cached methods that made a value. A method's digest changes with its code. */
export type Code = readonly string[];

/** What invalidates a value, besides its own key and `clear`. */
export interface Dependencies {
  /** Its own tags, and those of the entries that it was built from. */
  readonly tags: readonly string[];
  /** The keys of the entries that it was built from, at any depth. */
  readonly builtFrom: readonly string[] | typeof EVERYTHING;
  /** The method that made it, and those that made the entries that it was built from. The service's calls have none. */
  readonly code?: Code | undefined;
  /** When the oldest of the entries that it was built from was loaded, on this instance's clock. */
  readonly asOf?: number | undefined;
}

/** The dependencies of a value that has none. */
export const INDEPENDENT: Dependencies = { tags: NONE, builtFrom: NONE };

/** Redis's namespace at one moment. An entry stored with it is void after any later `clear` or invalidation of its tags. */
export interface NamespaceVersion {
  readonly epoch: string;
  readonly stamp: number;
}

/**
 * How Redis stood before some entries were read. It is stored with what was built from them, so that any instance can
 * tell whether one has been invalidated since.
 */
export interface Proof {
  readonly version: NamespaceVersion;
  /** The generation record of each key. A write to the key removes or changes it. */
  readonly generations: ReadonlyMap<string, string>;
}

/** One proof for all that the parts prove; `undefined` if one is missing, or an invalidation came between two. */
export function mergeProofs(parts: readonly (Proof | undefined)[]): Proof | undefined {
  let version = parts[0]?.version;
  const generations = new Map<string, string>();
  for (const part of parts) {
    if (!part || part.version.epoch !== version!.epoch) return undefined;
    if (part.version.stamp < version!.stamp) version = part.version;
    for (const [key, generation] of part.generations) {
      if ((generations.get(key) ?? generation) !== generation) return undefined;
      generations.set(key, generation);
    }
  }
  return version && { version, generations };
}
