import type { Random } from './random.js';

const ROWS = 1200;
const ROWS_PER_TAG = 6;
const KINDS = ['mutex', 'logical', 'unremembered', 'partitioned', 'refreshed', 'fallible'] as const;

/** How a row is cached. An unremembered one has `memory: false`; a fallible one's loads often fail. */
export type Kind = (typeof KINDS)[number];

export const ALL_ROWS = Array.from({ length: ROWS }, (_, row) => row);

export const kindOf = (row: number): Kind => KINDS[row % KINDS.length]!;

export const keyOf = (row: number): string => `row:${row}`;

export const tagOf = (row: number): string => `group:${Math.floor(row / ROWS_PER_TAG)}`;

/** The rows that share a tag with this one. */
export const groupOf = (row: number): number[] => ALL_ROWS.filter((other) => tagOf(other) === tagOf(row));

/** Rows of the same kind as this one, for a batch. */
export const batchOf = (row: number): number[] => [0, 1, 2, 3].map((step) => (row + step * KINDS.length) % ROWS);

/** A few rows are so hot that their loads race their writes; most are left alone long enough for a stale one to show. */
export const pickRow = (random: Random): number => Math.floor(ROWS * random.fraction() ** 4);
