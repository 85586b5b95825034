import { matches, type ErrorClass, type Rule } from './rule.js';

/** SQLSTATE's classes for a value that does not fit its type, and for one that breaks a constraint. */
export const BAD_VALUE_STATE = /^2[23][0-9A-Z]{3}$/;

// Messages that show a caller's value where the code alone would blame the query. `Number('abc')` is inlined as NaN.
const POSTGRES_MISTAKES = new Map<unknown, RegExp>([
  ['42601', /tsquery/],
  ['42703', /"(nan|infinity)"/],
]);
const MYSQL_MISTAKES = new Map<unknown, RegExp>([
  [1054, /'(NaN|Infinity)'/],
  [1064, /near '(NaN|Infinity|-\d)/],
]);

// Bad values that have another SQLSTATE: a regular expression, truncation, collations, characters, wrong values.
const MYSQL_BAD_VALUES = new Set<unknown>([1139, 1265, 1267, 1300, 1366, 1411, 1525, 3854, 3988]);
const MYSQL_AMBIGUOUS_COLUMN = 1052;

const SQLITE_MISTAKES = /no such column: (NaN|Infinity)\b|datatype mismatch$|(UNIQUE|NULL|KEY|CHECK) constraint failed/;

// A bad value, a duplicate key, a bad regular expression.
const MONGO_BAD_VALUES = new Set<unknown>([2, 11_000, 51_091]);

/** `pg`, and the ORMs that copy its fields. */
export const POSTGRES: Rule = {
  classify({ code, severity, message }): ErrorClass | undefined {
    if (typeof severity !== 'string' || !matches(code, /^[0-9A-Z]{5}$/)) return undefined;
    // A bad connection setting has a bad value's code, but it ends the session.
    if (severity === 'FATAL') return 'failure';
    // P0002 is a function's "no rows", which need not be the row that was asked for.
    if (matches(code, BAD_VALUE_STATE) || code === 'P0002') return 'client-error';
    return POSTGRES_MISTAKES.get(code)?.test(String(message)) ? 'client-error' : 'failure';
  },
};

/** `mysql2`, and the ORMs that copy its fields. */
export const MYSQL: Rule = {
  classify({ errno, sqlState, message }): ErrorClass | undefined {
    if (matches(message, /^Bind parameters must not contain undefined/)) return 'client-error';
    return typeof errno === 'number' && typeof sqlState === 'string' ? mysqlClass(errno, sqlState, message) : undefined;
  },
};

/** The class of an error that a MySQL or MariaDB server sent. */
export function mysqlClass(errno: unknown, state: unknown, message: unknown): ErrorClass {
  // A fault of the query that shares its SQLSTATE with the constraints.
  if (errno === MYSQL_AMBIGUOUS_COLUMN) return 'failure';
  if (matches(state, BAD_VALUE_STATE) || MYSQL_BAD_VALUES.has(errno)) return 'client-error';
  return MYSQL_MISTAKES.get(errno)?.test(String(message)) ? 'client-error' : 'failure';
}

/** MongoDB's driver, whose errors Mongoose passes on. */
export const MONGODB: Rule = {
  classify({ name, code }): ErrorClass | undefined {
    if (name === 'BSONError' || (name === 'MongoServerError' && MONGO_BAD_VALUES.has(code))) return 'client-error';
    return matches(name, /^Mongo(?!ose)\w*Error$/) ? 'failure' : undefined;
  },
};

/** Node's own errors for a connection that cannot be made or was lost. */
export const NETWORK: Rule = {
  classify: ({ code }) =>
    matches(code, /^E(CONN[A-Z]+|TIMEDOUT|PIPE|NOTFOUND|AI_AGAIN|(HOST|NET)UNREACH)$/) ? 'failure' : undefined,
};

/** SQLite's drivers, whose messages are the only thing that they have in common. */
export const SQLITE: Rule = {
  classify: ({ message }) => (matches(message, SQLITE_MISTAKES) ? 'client-error' : undefined),
};
