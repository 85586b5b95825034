import type { ReadMethod } from './history.js';
import type { Random } from './random.js';
import { groupOf, GROUPS, pickRow, rowIn, ROWS, type Kind } from './rows.js';

/** For each kind of page, the kinds of row that it shows. */
const ROW_KINDS = {
  mutex: ['mutex', 'refreshed', 'unremembered'],
  logical: ['mutex'],
  unremembered: ['unremembered'],
  partitioned: ['partitioned', 'mutex'],
  // Only these rows can be stale, which keeps a page from being stored.
  fallible: ['fallible', 'logical'],
} satisfies Partial<Record<Kind, Kind[]>>;
const KINDS = Object.keys(ROW_KINDS) as (keyof typeof ROW_KINDS)[];
const METHODS: ReadMethod[] = ['getOrLoad', 'get', 'getOrLoadMany'];
const DEPTHS = [1, 2];
/** A page draws only on the groups of its section, and shares a batch only with pages of that section. */
const GROUPS_PER_SECTION = 4;

/** A cached value whose loader reads other cached values. */
export interface Page {
  kind: Kind;
  /** At 1 its parts are rows, and at 2 they are pages of its own kind. */
  depth: number;
  parts: number[];
  /** How its loader reads the parts. */
  method: ReadMethod;
  /** The pages that it may be loaded with, itself included. */
  batch: number[];
}

/** The number of a page. Pages are numbered after the rows, so that one number names either. */
export function pageAt(group: number, kind: (typeof KINDS)[number], depth: number): number {
  return ROWS + (group * KINDS.length + KINDS.indexOf(kind)) * DEPTHS.length + depth - 1;
}

/** Every page, by its number. */
export const PAGES = new Map<number, Page>();
for (let group = 0; group < GROUPS; group++) {
  const first = group - (group % GROUPS_PER_SECTION);
  const section = Array.from(
    { length: GROUPS_PER_SECTION },
    (_, step) => first + ((group + step) % GROUPS_PER_SECTION),
  );
  for (const [index, kind] of KINDS.entries()) {
    for (const depth of DEPTHS) {
      const partsIn = (each: number) =>
        depth === 1 ? ROW_KINDS[kind].map((rowKind) => rowIn(each, rowKind)) : [pageAt(each, kind, depth - 1)];
      PAGES.set(pageAt(group, kind, depth), {
        kind,
        depth,
        parts: section.slice(0, 2).flatMap(partsIn),
        method: METHODS[(group + index + depth) % METHODS.length]!,
        batch: section.map((each) => pageAt(each, kind, depth)),
      });
    }
  }
}

/** A page, which is as hot as its rows. */
export const pickPage = (random: Random): number =>
  pageAt(groupOf(pickRow(random)), random.pick(KINDS), random.pick(DEPTHS));
