import type { Undo } from '../support/watch.js';
import { digest } from '../values/digest.js';

/** A load that reads more than this many inputs is not shared. */
const MOST_INPUTS = 256;
const MOST_REMEMBERED = 10_000;
const LONGEST_REMEMBERED = 1000;

/** What a load read from its caller, besides its arguments. An entry answers only callers who agree in these. */
export interface Inputs {
  /** In sorted order. Entries store these names, so they must not change. */
  readonly names: readonly string[];
  /** A hash of their values; `undefined` if one cannot be compared. */
  readonly fingerprint: string | undefined;
}

/** Gives the text of a caller's value of an input; `undefined` for a value that cannot be compared. */
export interface InputSource {
  textOf(name: string): string | undefined;
}

/** Collects the inputs of one load, from its request and its async context alike. */
export class InputRecorder {
  /** Each input with the text that it had when it was first read. */
  readonly texts = new Map<string, string | undefined>();
  /** Objects whose own reads are being recorded, so that it does not matter how the loader came by them. */
  readonly watched = new Set<unknown>();
  /** What to note when the loader has ended, by watched object. */
  readonly unfinished = new Map<object, () => void>();
  private readonly undos: Undo[] = [];
  private summary: Inputs | undefined;

  /** What has been read so far; `undefined` for nothing. */
  get inputs(): Inputs | undefined {
    const { texts } = this;
    if (texts.size === (this.summary?.names.length ?? 0)) return this.summary;
    const names = [...texts.keys()].sort();
    const fingerprint =
      names.length > MOST_INPUTS ? undefined : fingerprintOf(names, { textOf: (name) => texts.get(name) });
    return (this.summary = { names, fingerprint });
  }

  /** The first input whose value cannot be compared. */
  get uncomparable(): string | undefined {
    for (const [name, text] of this.texts) if (text === undefined) return name;
    return undefined;
  }

  /** Notes an input, unless it has been read before. */
  add(name: string, textOf: () => string | undefined): void {
    if (!this.texts.has(name) && this.texts.size <= MOST_INPUTS) this.texts.set(name, textOf());
  }

  /** Keeps a watch until the load ends. */
  keep(undo: Undo): void {
    this.undos.push(undo);
  }

  /** Says that the loader has ended. The watches stay, since encoding its result may read them. */
  finish(): void {
    for (const note of this.unfinished.values()) note();
    this.unfinished.clear();
  }

  end(): void {
    for (const undo of this.undos.splice(0)) undo();
  }
}

/** The hash of a caller's values of these inputs; `undefined` if one of them cannot be compared. */
export function fingerprintOf(names: readonly string[], source: InputSource): string | undefined {
  let text = '';
  for (const name of names) {
    const value = source.textOf(name);
    if (value === undefined) return undefined;
    text += `${name.length}.${name}${value.length}.${value}`;
  }
  return rememberedDigest(text);
}

/** The scope under which a key's entry for this fingerprint is kept, once another has taken `scope` itself. */
export function scopeBelow(scope: string, fingerprint: string): string {
  return rememberedDigest(`${scope}+${fingerprint}`);
}

/** The inputs among an entry's notes. */
export function inputsIn(notes: unknown): Inputs | undefined {
  return (notes as { inputs?: Inputs } | undefined)?.inputs;
}

/** An entry's notes with its inputs. Release 0.2.0 expects a list of headers in any notes of a route. */
export function withInputs(notes: unknown, inputs: Inputs | undefined): unknown {
  return inputs ? { headers: [], ...(notes as object), inputs } : notes;
}

// A hash costs more than the rest of a hit.
const digests = new Map<string, string>();

function rememberedDigest(text: string): string {
  let hash = digests.get(text);
  if (hash !== undefined) return hash;
  hash = digest(text);
  if (digests.size >= MOST_REMEMBERED) digests.clear();
  if (text.length <= LONGEST_REMEMBERED) digests.set(text, hash);
  return hash;
}
