/** A stretch of time on the clock that the processes share. */
export interface Span {
  start: number;
  end: number;
}

/** What an instance did or saw. Instances are numbered, and one that replaces a killed one gets a new number. */
export type Entry = Read | Write | Heard | Load | Failure | Away | Alarm;

/** The ways to read through the cache. */
export type ReadMethod = 'getOrLoad' | 'get' | 'getOrLoadMany';

/** Rows, each with a version. */
export type Versions = [row: number, version: number][];

/** A read of a row or a page, by a caller or by a page's loader. */
export interface Read extends Span {
  type: 'read';
  instance: number;
  item: number;
  /** The row, or the rows that the page was built from. Empty where `get` found nothing. */
  versions: Versions;
  /** The transaction in which it was made. */
  transaction?: string;
  /** The transaction whose uncommitted value it got. */
  uncommittedIn?: string;
  /** It went over HTTP, and was answered before the app saw it. */
  atEdge?: boolean;
}

/** An invalidation, made after the source had reached these versions. One that never resolved has an infinite `end`. */
export interface Write extends Span {
  type: 'write';
  instance: number;
  id: number;
  method: 'delete' | 'set' | 'invalidateTags' | 'clear' | 'expire';
  versions: Versions;
  /** Then it ends with its transaction, and `propagated` is only the worker's guess. */
  inTransaction: boolean;
  propagated: boolean;
}

/** The instance announced the message of the write with this id. */
export interface Heard {
  type: 'heard';
  instance: number;
  id: number;
  at: number;
}

/** A run of an item's loader, outside any transaction. */
export interface Load extends Span {
  type: 'load';
  instance: number;
  item: number;
  tenant: string;
  failed: boolean;
}

/** A call that rejected or gave another's answer, an unhandled rejection, or a process that crashed or did not end. */
export interface Failure {
  type: 'failure';
  instance: number;
  at: number;
  message: string;
}

/** The instance took Redis for away, or for back. */
export interface Away {
  type: 'away';
  instance: number;
  at: number;
  away: boolean;
}

/** `verify` found an entry of this key stale. */
export interface Alarm {
  type: 'alarm';
  instance: number;
  at: number;
  key: string;
}

/** Something done to the system. */
export interface Fault extends Span {
  name: string;
  /** Who could not rely on reaching Redis meanwhile: one instance, all of them, or nobody. */
  cutsOff?: number | 'all';
  /** Whether Redis may have forgotten writes that it acknowledged meanwhile. */
  losesWrites?: boolean;
  /** Whether it took entries out of Redis, which then have to be loaded again. */
  losesEntries?: boolean;
  /** Whether the instance that it cut off was frozen, with nothing wrong on its links. */
  freezes?: boolean;
  /** The Cluster slots that it struck, if not all. */
  slots?: Set<number>;
  /** Whether all was calm before and after it, so that its cost can be measured. */
  alone?: boolean;
}

/** All that happened in one run. */
export interface History {
  entries: Entry[];
  faults: Fault[];
  /** Each instance's life, by its number. */
  lives: Span[];
  /** Every hit was loaded again, so the number of loads says nothing. */
  verifies?: boolean;
}

/** A broken promise. */
export interface Violation {
  promise: string;
  at: number;
  detail: string;
}

/** The entries of one type. */
export function entriesOf<Type extends Entry['type']>(history: History, type: Type): Extract<Entry, { type: Type }>[] {
  return history.entries.filter((entry): entry is Extract<Entry, { type: Type }> => entry.type === type);
}

/** Whether two spans share a moment. */
export const overlap = (a: Span, b: Span): boolean => a.start <= b.end && b.start <= a.end;
