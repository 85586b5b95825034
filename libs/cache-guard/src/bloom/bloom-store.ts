import type { Clock } from '../support/clock.js';

/** Redis keeps strings of up to 512 MiB, and a rebuild holds two bitmaps for a moment. */
const MOST_BITS = 2 ** 31;
const FEWEST_BITS = 1024;

/** Two independent 32-bit hashes of an id, from which all of its bit positions follow. */
export type Fingerprint = readonly [number, number];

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

/** Hashes an id's text. Filters in Redis depend on these very numbers. */
export function fingerprint(id: string): Fingerprint {
  let first = 0x811c9dc5;
  let second = id.length;
  for (let index = 0; index < id.length; index++) {
    const unit = id.charCodeAt(index);
    first = Math.imul(first ^ unit, 0x9e3779b1);
    first ^= first >>> 15;
    second = Math.imul(second + unit, 0x27d4eb2f);
    second ^= second >>> 13;
  }
  return [avalanche(first), avalanche(second)];
}

function avalanche(hash: number): number {
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return (hash ^ (hash >>> 16)) >>> 0;
}

/** The number of bits that hold `capacity` ids at `errorRate`. */
function bitsFor(capacity: number, errorRate: number): number {
  return Math.max(FEWEST_BITS, Math.ceil((-capacity * Math.log(errorRate)) / Math.LN2 ** 2 / 8) * 8);
}

/** Whether a filter of this size can be made. */
export function fitsInBitmap(capacity: number, errorRate: number): boolean {
  return bitsFor(capacity, errorRate) <= MOST_BITS;
}

/** A Bloom filter's bits, numbered as Redis numbers those of a string. */
export class BloomBitmap {
  readonly bits: number;
  readonly probes: number;
  readonly bytes: Buffer;
  /** How many fingerprints were added. */
  count = 0;

  constructor(capacity: number, errorRate: number) {
    this.bits = Math.min(MOST_BITS, bitsFor(capacity, errorRate));
    this.probes = Math.max(1, Math.round(-Math.log2(errorRate)));
    this.bytes = Buffer.alloc(this.bits / 8);
  }

  add(print: Fingerprint): void {
    this.count++;
    for (let probe = 0; probe < this.probes; probe++) {
      const bit = this.position(print, probe);
      this.bytes[bit >>> 3]! |= 0x80 >> (bit & 7);
    }
  }

  has(print: Fingerprint): boolean {
    for (let probe = 0; probe < this.probes; probe++) {
      const bit = this.position(print, probe);
      if ((this.bytes[bit >>> 3]! & (0x80 >> (bit & 7))) === 0) return false;
    }
    return true;
  }

  // The cubic term keeps the probes apart when the second hash shares a factor with the size.
  private position(print: Fingerprint, probe: number): number {
    return (print[0] + probe * print[1] + probe * probe * probe) % this.bits;
  }
}
