/** What a statement does to its connection's transaction. `undo` is a rollback to a savepoint. */
export type Control = 'begin' | 'commit' | 'rollback' | 'undo';

const LEADING = String.raw`^(?:[\s(]|--[^\n]*\n|#[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)*`;
/** Matches a text whose first word is one of these. */
export const startingWith = (words: string): RegExp => new RegExp(`${LEADING}(?:${words})\\b`, 'i');

const ANY_CONTROL = startingWith('begin|start|commit|end|rollback|abort|prepare|xa');
const CONTROLS: readonly (readonly [RegExp, Control])[] = [
  [startingWith(String.raw`begin(?!\s+not\b)|start\s+transaction|xa\s+(?:start|begin)`), 'begin'],
  [startingWith(String.raw`commit|end|xa\s+commit`), 'commit'],
  [startingWith(String.raw`rollback\s+(?:work\s+|transaction\s+)?to`), 'undo'],
  // Nobody can say yet whether a prepared transaction will commit.
  [startingWith(String.raw`rollback|abort|xa\s+rollback|prepare\s+transaction`), 'rollback'],
];
const READ = startingWith('select|show|set|begin|start|savepoint|release|commit|end|rollback|abort');
/** MySQL commits before each of these, also one that then fails. */
const COMMITTING = startingWith(
  'commit|end|begin|start|create|alter|drop|rename|truncate|grant|revoke|lock|unlock|analyze|check|optimize|repair|flush',
);
/** Keywords that a parenthesis may follow, and functions that are known not to write. */
const HARMLESS_NAMES = new Set(
  `select distinct from join lateral on using where and or not in any all exists as by over filter count sum min max avg
  coalesce cast lower upper now set_config current_setting json_agg jsonb_agg json_build_array jsonb_build_array
  json_build_object jsonb_build_object`.split(/\s+/),
);
/**
 * Matches at a parenthesis, and gives the name before it. A name after `AS`, `WITH` or a subquery is an alias, but only
 * on the same line, since a comment may end so. A backtick or the end of a comment stands for an unknown name.
 */
const NAME_BEFORE = /(?<=(\b(?:as|with|recursive) +|\) *)?(?:"([^"]*)"|([\w$\x80-\uffff]+|`|\*\/))\s*)\(/iy;
/** With one of these words, a call too may follow a closing parenthesis. */
const CALL_AFTER_PARENTHESIS = /\b(?:distinct|operator)\b/i;

/** What the first statement of an SQL text does to the transaction, if anything. */
export function controlOf(text: string): Control | undefined {
  return ANY_CONTROL.test(text) ? CONTROLS.find(([pattern]) => pattern.test(text))?.[1] : undefined;
}

/** Whether the text starts as a statement that changes no row does. */
export function startsAsRead(text: string): boolean {
  return READ.test(text);
}

/** Whether the text may hold more than one statement. */
export function isScript(text: string): boolean {
  const end = text.indexOf(';');
  return end >= 0 && end < text.trimEnd().length - 1;
}

/** Whether the text may commit a transaction that the server does not then report as ended. */
export function mayCommit(text: string): boolean {
  return isScript(text) ? text.split(';').some((part) => COMMITTING.test(part)) : COMMITTING.test(text);
}

/** `false` only if it surely changes no row. A `SELECT` that calls an unknown function may. */
export function mayWrite(text: string): boolean {
  if (isScript(text)) return text.split(';').some((part) => part.trim() !== '' && mayWrite(part));
  return !startsAsRead(text) || hasUnknownCall(text, HARMLESS_NAMES);
}

/** Whether the text may call a function that has none of these names. */
export function hasUnknownCall(text: string, known: ReadonlySet<string>): boolean {
  for (let at = text.indexOf('('); at >= 0; at = text.indexOf('(', at + 1)) {
    NAME_BEFORE.lastIndex = at;
    const [, alias, quoted, bare] = NAME_BEFORE.exec(text) ?? [];
    const name = quoted ?? bare?.toLowerCase();
    if (name === undefined || known.has(name)) continue;
    if (!alias || (alias[0] === ')' && CALL_AFTER_PARENTHESIS.test(text))) return true;
  }
  return false;
}
