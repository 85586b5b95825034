/** Redis keeps strings of up to 512 MiB, and a rebuild holds two bitmaps for a moment. */
const MOST_BITS = 2 ** 31;
const FEWEST_BITS = 1024;

/** Two independent 32-bit hashes of an id, from which all of its bit positions follow. */
export type Fingerprint = readonly [number, number];

function avalanche(hash: number): number {
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return (hash ^ (hash >>> 16)) >>> 0;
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
