import type { Clock } from '../support/clock.js';
import type { BloomBitmap, Fingerprint } from './bloom-bitmap.js';

/** The right to replace a filter. Ids added while it is held are carried into the new bitmap. */
export interface BloomBuild {
  /** How many ids the last build found. */
  readonly previousCount: number;
  /** Swaps the bitmap in; `false` if that could not be done safely. */
  finish(bitmap: BloomBitmap): Promise<boolean>;
  /** Gives the right back. */
  end(): void;
}

/** Why no build is granted: the filter is young enough, is being built, or cannot be reached. */
export type BuildRefusal = 'fresh' | 'busy' | 'away';

/** Where one filter lives. */
export interface BloomStore {
  /** For each id, `false` only if it was certainly never added. */
  mightContain(prints: readonly Fingerprint[]): Promise<boolean[]>;
  /** `false`: the addition is queued for Redis. */
  add(prints: readonly Fingerprint[]): Promise<boolean>;
  /** Discards the filter and any build under way, so that every id passes until the next. `false`: that is queued. */
  drop(): Promise<boolean>;
  /** Grants a build, unless the filter is younger than `maxAgeMs`. */
  begin(maxAgeMs: number): Promise<BloomBuild | BuildRefusal>;
}

/** A filter in this process, for memory-only mode. */
export class MemoryBloomStore implements BloomStore {
  private bitmap: BloomBitmap | undefined;
  private builtAt = -Infinity;
  private addedDuringBuild: Fingerprint[] | undefined;

  constructor(private readonly clock: Clock) {}

  async mightContain(prints: readonly Fingerprint[]): Promise<boolean[]> {
    return prints.map((print) => this.bitmap?.has(print) ?? true);
  }

  async add(prints: readonly Fingerprint[]): Promise<boolean> {
    for (const print of prints) {
      this.bitmap?.add(print);
      this.addedDuringBuild?.push(print);
    }
    return true;
  }

  async drop(): Promise<boolean> {
    this.bitmap = this.addedDuringBuild = undefined;
    this.builtAt = -Infinity;
    return true;
  }

  async begin(maxAgeMs: number): Promise<BloomBuild | 'fresh'> {
    if (this.clock.now() - this.builtAt < maxAgeMs) return 'fresh';
    const added: Fingerprint[] = (this.addedDuringBuild = []);
    return {
      previousCount: this.bitmap?.count ?? 0,
      finish: async (bitmap) => {
        if (this.addedDuringBuild !== added) return false;
        for (const print of added) bitmap.add(print);
        this.bitmap = bitmap;
        this.builtAt = this.clock.now();
        return true;
      },
      end: () => (this.addedDuringBuild = undefined),
    };
  }
}
