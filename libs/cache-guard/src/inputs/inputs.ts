import { BoundedMap } from '../support/collections.js';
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
  /** An input that was read again, and had another value. */
  changed: string | undefined;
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

  /** Notes a later read. A result that was built from two values of one input is right for nobody. */
  readAgain(name: string, text: string | undefined): void {
    const first = this.texts.get(name);
    if (first === undefined || first === text) return;
    this.texts.set((this.changed = name), undefined);
    this.summary = undefined;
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
  if (knownCount >= MOST_REMEMBERED) [known, knownCount] = [{ text: '' }, 0];
  let node = known;
  for (const name of names) {
    const value = source.textOf(name);
    if (value === undefined) return undefined;
    node = next(next(node, name), value);
  }
  return (node.hash ??= digest(node.text));
}

/** The inputs among an entry's notes. */
export function inputsIn(notes: unknown): Inputs | undefined {
  return (notes as { inputs?: Inputs } | undefined)?.inputs;
}

/** An entry's notes with its inputs. Release 0.2.0 expects a list of headers in any notes of a route. */
export function withInputs(notes: unknown, inputs: Inputs | undefined): unknown {
  return inputs ? { headers: [], ...(notes as object), inputs } : notes;
}

const sharedByFingerprint = new BoundedMap<string, unknown>(MOST_REMEMBERED);
const sharedNames = new BoundedMap<string, readonly string[]>(MOST_REMEMBERED);

/** An entry's notes, in which what is equal to another entry's is one object. That saves heap, and time in each hit. */
export function sharedNotes(notes: unknown): unknown {
  const { inputs, headers, status } = (notes ?? {}) as { inputs?: Inputs; headers?: unknown[]; status?: number };
  if (inputs?.fingerprint === undefined || !Array.isArray(inputs.names)) return notes;
  const { fingerprint } = inputs;
  if (!sharedByFingerprint.has(fingerprint)) {
    // Release 0.2.0 lists them in the order in which they were read.
    const names = inputs.names.toSorted();
    const list = JSON.stringify(names);
    if (!sharedNames.has(list)) sharedNames.set(list, names);
    sharedByFingerprint.set(fingerprint, withInputs(undefined, { names: sharedNames.get(list)!, fingerprint }));
  }
  const shared = sharedByFingerprint.get(fingerprint);
  return headers?.length || status !== undefined ? withInputs(notes, inputsIn(shared)) : shared;
}

/** A list of names and values. Hashing one costs more than the rest of a hit, so the lists that were met form a tree. */
interface Known {
  readonly text: string;
  hash?: string;
  longer?: Map<string, Known>;
}

let known: Known = { text: '' };
let knownCount = 0;

function next(node: Known, part: string): Known {
  let longer = node.longer?.get(part);
  if (longer) return longer;
  longer = { text: `${node.text}${part.length}.${part}` };
  if (part.length > LONGEST_REMEMBERED) return longer;
  (node.longer ??= new Map()).set(part, longer);
  knownCount++;
  return longer;
}
