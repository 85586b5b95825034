/*
 * Many ORMs write values into the SQL text, and lists vary in length. A shape is the text with its values taken out, so
 * that all statements of one shape are parsed once. It is still SQL: the third value reads `'$3'`.
 */
import { Untracked } from './untracked.js';

/** Parsing takes about a millisecond for 4,000 characters, during which the app stands still. */
const MOST_SHAPE_LENGTH = 100_000;

/** Names, spaces and operators, up to the next value or comment. */
const NO_VALUE =
  /(?:"[^"]*"|[A-Za-z_\x80-\uffff][\w$\x80-\uffff]*|[^"'$\w\x80-\uffff/-]|\/(?!\*)|-(?!-|(?<=[=(,[] ?-)\d)){0,1000}/y;
/**
 * A parameter, a number, a string with backslash escapes, a plain string, or one between dollar quotes. A string that goes
 * on in the next line keeps its escapes.
 */
const VALUE =
  /\$\d+|-?\d[\w.]*(?:(?<=[eE])[+-]\d+)?|(?<=(?<![\w$\x80-\uffff])[eE])'(?:[^'\\]|\\[^]|'(?:\s|--[^\n\r]*[\n\r])*')*'|'[^']*(?:''[^']*)*'|(\$\w*\$)[^]*?\1/y;
const LINE_COMMENT = /--[^\n\r]*/y;
const COMMENT_MARK = /\/\*|\*\//g;
const LIST_START = /(?<=\bin\s{0,9}\(\s{0,99}|\barray\s{0,9}\[\s{0,99})/iy;
const LIST_SEPARATOR = /\s*,\s*/y;
const LIST_END = /\s*[)\]]/y;
/** Other numbers may be part of the grammar, as in `ORDER BY 1` and `varchar(10)`. */
const OPERAND = /(?<=(?:[=<>+*/-]|\b(?:offset|between|and))\s{0,9})/iy;
/** It may be a key in `json_build_object`, which says where the result shows a column. */
const JSON_KEY = /(?<=[(,]\s{0,99})'\w{1,63}'\s*,/y;
const ESCAPE_OR_BREAK = /\\|[\n\r][^\S\n\r]*'/;
/** After `ESCAPE`, this can be read in only one way. */
const ESCAPE_CLAUSE = /(?<=\bescape\s{0,9})'\\'(?!')/iy;
const ESCAPE_STRING = /(?<=(?<![\w$\x80-\uffff])e)'/iy;
/** An apostrophe after an odd number of backslashes. */
const ESCAPED_QUOTE = /(?<!\\)(?:\\\\)*\\'/;
const PLAIN_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?$/;
const SLOT = /^\$(\d+)$/;

/** A literal's text, or a parameter's index; `undefined` for a literal that has escapes or an odd spelling. */
export type SlotValue = string | number | undefined;

/** What was taken out at one place: a value, or all values of a list. */
export type Slot = SlotValue | SlotValue[];

/** A statement's text without its values and comments. */
export interface Shape {
  readonly text: string;
  readonly slots: readonly Slot[];
}

/** Takes the values out of a statement. */
export function shapeOf(sql: string): Shape {
  const slots: Slot[] = [];
  let text = '';
  for (let at = 0; at < sql.length;) {
    const start = endOf(NO_VALUE, sql, at);
    const end = endOfValue(sql, start);
    text += sql.slice(at, start);
    if (end === start) {
      const afterComment = endOfComment(sql, start);
      if (afterComment === at) throw new Untracked('it cannot be parsed');
      if (afterComment > start) text += ' ';
      at = afterComment;
    } else {
      const list = isAt(LIST_START, sql, start) ? listAt(sql, start) : undefined;
      if (list || isValue(sql, start)) {
        const number = slots.push(list?.values ?? valueOf(sql.slice(start, end)));
        // A string cannot stand everywhere that a parameter can, nor the other way round.
        text += /^\$\d/.test(sql.slice(start, start + 2)) ? `$${number}` : `'$${number}'`;
      } else text += sql.slice(start, end);
      at = list?.end ?? end;
    }
    if (text.length > MOST_SHAPE_LENGTH) throw new Untracked(`it has over ${MOST_SHAPE_LENGTH} characters of SQL`);
  }
  return { text, slots };
}

/** The index of the slot that a string in a shape stands for, if it does. */
export function slotOf(text: string): number | undefined {
  const number = SLOT.exec(text)?.[1];
  return number === undefined ? undefined : Number(number) - 1;
}

/* eslint-disable no-restricted-syntax -- These patterns are our own, and `lastIndex` is how they are placed. */
function isAt(pattern: RegExp, sql: string, at: number): boolean {
  pattern.lastIndex = at;
  return pattern.test(sql);
}
/* eslint-enable no-restricted-syntax */

/** Where the pattern's match ends; `at` if there is none. */
function endOf(pattern: RegExp, sql: string, at: number): number {
  return isAt(pattern, sql, at) ? pattern.lastIndex : at;
}

/** Throws for a string that ends elsewhere under `standard_conforming_strings = off`, which any session may set. */
function endOfValue(sql: string, start: number): number {
  const end = endOf(VALUE, sql, start);
  const isAmbiguous = sql[start] === "'" && ESCAPED_QUOTE.test(sql.slice(start, end));
  if (isAmbiguous && !isAt(ESCAPE_STRING, sql, start) && !isAt(ESCAPE_CLAUSE, sql, start))
    throw new Untracked('a string has a backslash before an apostrophe');
  return end;
}

function endOfComment(sql: string, start: number): number {
  if (!sql.startsWith('/*', start)) return endOf(LINE_COMMENT, sql, start);
  let at = start + 2;
  for (let depth = 1; depth > 0; depth += sql[at - 1] === '*' ? 1 : -1) {
    if (!isAt(COMMENT_MARK, sql, at)) throw new Untracked('it cannot be parsed');
    at = COMMENT_MARK.lastIndex;
  }
  return at;
}

function isValue(sql: string, at: number): boolean {
  if (sql[at] === '$') return true;
  return sql[at] === "'" ? !isAt(JSON_KEY, sql, at) : isAt(OPERAND, sql, at);
}

/** The list that begins here, if it holds nothing but values. */
function listAt(sql: string, start: number): { values: SlotValue[]; end: number } | undefined {
  const values: SlotValue[] = [];
  for (let at = start, end; (end = endOfValue(sql, at)) > at; at = LIST_SEPARATOR.lastIndex) {
    values.push(valueOf(sql.slice(at, end)));
    if (!isAt(LIST_SEPARATOR, sql, end)) return isAt(LIST_END, sql, end) ? { values, end } : undefined;
  }
  return undefined;
}

function valueOf(token: string): SlotValue {
  if (token[0] === "'") return ESCAPE_OR_BREAK.test(token) ? undefined : token.slice(1, -1).replaceAll("''", "'");
  if (token[0] === '$') return token.endsWith('$') ? undefined : Number(token.slice(1)) - 1;
  return PLAIN_NUMBER.test(token) ? token : undefined;
}
