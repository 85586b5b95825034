import type { Random } from './random.js';

/** How many rows the source has. */
export const ROWS = 1200;

/** Every {@link Kind}. */
export const KINDS = ['mutex', 'logical', 'unremembered', 'partitioned', 'refreshed', 'fallible'] as const;

/** How a row or a page is cached. An unremembered one has `memory: false`; a fallible one's loads often fail. */
export type Kind = (typeof KINDS)[number];

/** How many groups there are. The rows of a group share a tag, and there is one of each kind. */
export const GROUPS = ROWS / KINDS.length;

/** Every row's number. */
export const ALL_ROWS = Array.from({ length: ROWS }, (_, row) => row);

/** How a row is cached. */
export const kindOfRow = (row: number): Kind => KINDS[row % KINDS.length]!;

/** The number of a row's group. */
export const groupOf = (row: number): number => Math.floor(row / KINDS.length);

/** A group's row of one kind. */
export const rowIn = (group: number, kind: Kind): number => group * KINDS.length + KINDS.indexOf(kind);

/** A row's one tag. */
export const tagOf = (row: number): string => `group:${groupOf(row)}`;

/** The rows that share a tag with this one. */
export const rowsTaggedLike = (row: number): number[] => KINDS.map((kind) => rowIn(groupOf(row), kind));

/** Rows of the same kind as this one, for a batch. */
export const batchOfRows = (row: number): number[] => [0, 1, 2, 3].map((step) => (row + step * KINDS.length) % ROWS);

/** A few rows are so hot that their loads race their writes; most are left alone long enough for a stale one to show. */
export const pickRow = (random: Random): number => Math.floor(ROWS * random.fraction() ** 4);
