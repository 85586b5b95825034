import { hash } from 'node:crypto';
import pg from 'pg';

/** PostgreSQL would silently cut a longer name. */
const MOST_NAME_BYTES = 63;
const PART = '("(?:[^"]|"")+"|[^."][^.]*)';
const TABLE_NAME = new RegExp(`^(?:${PART}\\.)?${PART}$`);

/** A name as SQL. */
export const identifier = (name: string): string => pg.escapeIdentifier(name);

/** A string as SQL. */
export const literal = (text: string): string => pg.escapeLiteral(text).trimStart();

/** Strings as a list in SQL. */
export const literals = (texts: readonly string[]): string => texts.map(literal).join(', ');

/** Code as an SQL string that stays readable, between dollar quotes that it does not contain. */
export function dollarQuoted(code: string, tag: string): string {
  return code.includes(`$${tag}`) ? dollarQuoted(code, `${tag}_`) : `$${tag}$${code}$${tag}$`;
}

/** Whether the value can name a schema, table or column. */
export function isIdentifier(name: unknown): boolean {
  return typeof name === 'string' && name !== '' && !name.includes('\0') && Buffer.byteLength(name) <= MOST_NAME_BYTES;
}

/** `table` or `schema.table` as SQL; `undefined` if it is neither. A part with a dot in it needs double quotes. */
export function parseTableName(name: string): string | undefined {
  const given = TABLE_NAME.exec(name)?.slice(1) ?? [];
  const parts = given.filter(Boolean).map((part) => (part[0] === '"' ? part.slice(1, -1).replaceAll('""', '"') : part));
  return parts.length > 0 && parts.every(isIdentifier) ? parts.map(identifier).join('.') : undefined;
}

/** A short hash that can be part of a name. */
export function shortHash(text: string, length = 8): string {
  return hash('sha256', text).slice(0, length);
}

/** The names of what one namespace installs. They all begin with `prefix`, which no other namespace's do. */
export class ObjectNames {
  readonly prefix: string;
  /** That of release 0.2.0, which would drop any function that has it and that it does not know. */
  readonly legacyPrefix: string;
  /** The schema in which they are created, as an expression for its name. */
  readonly schema: string;
  /** The schemas in which they are looked for, as an expression for their names. */
  readonly path: string;
  private readonly qualifier: string;

  constructor(namespace = 'default', schema?: string) {
    const readable = namespace.toLowerCase().replace(/\W+/g, '_').slice(0, 20);
    this.prefix = `cache_guard2_${readable}_${shortHash(namespace)}`;
    this.legacyPrefix = `cache_guard_${readable}_${shortHash(namespace)}`;
    this.schema = schema === undefined ? 'current_schema()' : literal(schema);
    this.path = schema === undefined ? 'current_schemas(false)' : `ARRAY[${literal(schema)}]::name[]`;
    this.qualifier = schema === undefined ? '' : `${identifier(schema)}.`;
  }

  /** One of the module's own tables or functions, as SQL. */
  own(name: string): string {
    return `${this.qualifier}${this.prefix}_${name}`;
  }

  /** One of release 0.2.0's, as SQL. */
  legacy(name: string): string {
    return `${this.qualifier}${this.legacyPrefix}_${name}`;
  }
}
