/** A statement whose result must not be stored. Its message is a clause that holds none of the statement's values. */
export class Untracked extends Error {}

/** A statement that the rules for narrowing do not cover. It depends on all of each table that it mentions. */
export class TooComplex extends Error {}
