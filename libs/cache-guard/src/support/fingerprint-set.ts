import { hash } from 'node:crypto';

const FEWEST_SLOTS = 2 ** 10;
/** 64 MiB, for six million strings. */
const MOST_SLOTS = 2 ** 23;
const MOST_LOAD = 0.75;
const EMPTY = 0n;

/** Tells which strings it has seen, from a 64-bit hash of each. When it is full it forgets them and starts again. */
export class FingerprintSet {
  private slots = new BigUint64Array(FEWEST_SLOTS);
  private size = 0;

  constructor(private readonly mostSlots = MOST_SLOTS) {}

  /** Adds the text, and says whether it is new. */
  add(text: string): boolean {
    if (this.size >= this.slots.length * MOST_LOAD) this.makeRoom();
    return this.insert(BigInt(`0x${hash('sha256', text).slice(0, 16)}`));
  }

  private insert(print: bigint): boolean {
    const { slots } = this;
    let at = Number(print % BigInt(slots.length));
    for (; slots[at] !== EMPTY; at = (at + 1) % slots.length) if (slots[at] === print) return false;
    slots[at] = print;
    this.size++;
    return true;
  }

  private makeRoom(): void {
    const old = this.slots;
    this.size = 0;
    if (old.length >= this.mostSlots) return void old.fill(EMPTY);
    this.slots = new BigUint64Array(old.length * 2);
    for (const print of old) if (print !== EMPTY) this.insert(print);
  }
}
