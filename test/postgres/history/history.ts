/** Milliseconds on a clock that all processes of this machine share. */
export const now = (): number => Number(process.hrtime.bigint()) / 1e6;

/** The rows that exist at first have the ids below this, and version 1. */
export const SEEDED = 2000;

/** The version of a row that has been deleted. Its id is never used again. */
export const DELETED = Number.MAX_SAFE_INTEGER;

/** One row, written by a transaction that was not rolled back. A row's versions only grow. */
export interface Write {
  id: number;
  version: number;
  /** When the commit was acknowledged; `Infinity` if the server crashed first, so that it may or may not count. */
  committedAt: number;
  begunAt: number;
}

/** One read through the cache. */
export interface Read {
  id: number;
  /** `undefined`: there is no such row. */
  version: number | undefined;
  start: number;
  end: number;
  /** When the `sync()` began that preceded it, if one did. */
  syncedAt?: number;
}

export interface Fault {
  name: string;
  start: number;
  end: number;
}

/** All that happened in a run. */
export interface History {
  writes: Write[];
  rolledBack: number;
  reads: Read[];
  faults: Fault[];
}
