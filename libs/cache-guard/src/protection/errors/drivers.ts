import { field, matches, type Diagnosis, type Rule } from './rule.js';

/** SQLSTATE's classes for a value that does not fit its type, and for one that breaks a constraint. */
export const BAD_VALUE_STATE = /^2[23][0-9A-Z]{3}$/;

// Connections, logins, a missing database, a read-only server, deadlocks, resources, locks, shutdowns and timeouts, I/O.
const POSTGRES_TROUBLE = /^(08|28|3D|25006|40|53|55P03|57|58|XX00[12])/;
/** Too many parameters, or a NUL in the text, break the protocol. */
const POSTGRES_BAD_MESSAGE = /^(bind message |invalid message format|insufficient data left)/;
// The same by SQLSTATE, and by number where that is a general one.
const MYSQL_TROUBLE_STATE = /^(08|28|40|70100|HY001)/;
const MYSQL_TROUBLE = new Set<unknown>([
  1021, 1030, 1040, 1041, 1044, 1049, 1114, 1129, 1130, 1135, 1203, 1205, 1226, 1290, 1836, 3024, 3572, 4031,
]);
const MYSQL_PACKET_TOO_LARGE = 1153;
// Hosts that are away, logins, locks, timeouts, shutdowns, elections and overload.
const MONGO_TROUBLE = new Set<unknown>([
  6, 7, 13, 18, 24, 50, 89, 91, 112, 189, 262, 462, 9001, 10_107, 11_600, 11_602, 13_435, 13_436, 16_500,
]);

// Node's, undici's, mysql2's and postgres.js's.
const NETWORK_CODE =
  /^(E(CONN[A-Z]+|(SOCKET)?TIMEDOUT|PIPE|NOTFOUND|AI_AGAIN|(HOST|NET)(UNREACH|DOWN)|ADDRNOTAVAIL|MFILE)|UND_ERR_(SOCKET|\w+_TIMEOUT)|PROTOCOL_(CONNECTION_LOST|SEQUENCE_TIMEOUT)|CONNECT(_TIMEOUT|ION_[A-Z]+))$/;
// `pg`, mysql2 and ioredis give these no code. Only the start is matched, since the rest may quote a caller.
const NETWORK_MESSAGE =
  /^(Connection (terminated|is closed)|timeout (exceeded when trying|expired)|Query read timeout|Client has encountered a connection error|Queue limit reached|Can't add new command when|Command timed out|connect E[A-Z]+\b)/;
// gRPC's DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED and UNAVAILABLE.
const GRPC_TROUBLE: unknown[] = [4, 8, 14];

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
  classify({ code, severity, message }): Diagnosis | undefined {
    if (typeof severity !== 'string' || !matches(code, /^[0-9A-Z]{5}$/)) return undefined;
    // A bad connection setting has a bad value's code, but it ends the session.
    if (severity === 'FATAL' || severity === 'PANIC') return 'trouble';
    if (matches(code, POSTGRES_TROUBLE) && !matches(message, POSTGRES_BAD_MESSAGE)) return 'trouble';
    // P0002 is a function's "no rows", which need not be the row that was asked for.
    if (matches(code, BAD_VALUE_STATE) || code === 'P0002') return 'client-error';
    return POSTGRES_MISTAKES.get(code)?.test(String(message)) ? 'client-error' : 'bad-query';
  },
};

/** `mysql2`, and the ORMs that copy its fields. */
export const MYSQL: Rule = {
  classify({ errno, sqlState, message }): Diagnosis | undefined {
    if (matches(message, /^Bind parameters must not contain undefined/)) return 'client-error';
    return typeof errno === 'number' && typeof sqlState === 'string' ? mysqlClass(errno, sqlState, message) : undefined;
  },
};

/** The class of an error that a MySQL or MariaDB server sent. */
export function mysqlClass(errno: unknown, state: unknown, message: unknown): Diagnosis {
  if (MYSQL_TROUBLE.has(errno)) return 'trouble';
  if (matches(state, MYSQL_TROUBLE_STATE) && errno !== MYSQL_PACKET_TOO_LARGE) return 'trouble';
  // A fault of the query that shares its SQLSTATE with the constraints.
  if (errno === MYSQL_AMBIGUOUS_COLUMN) return 'bad-query';
  if (matches(state, BAD_VALUE_STATE) || MYSQL_BAD_VALUES.has(errno)) return 'client-error';
  return MYSQL_MISTAKES.get(errno)?.test(String(message)) ? 'client-error' : 'bad-query';
}

/** MongoDB's driver, whose errors Mongoose passes on. */
export const MONGODB: Rule = {
  classify({ name, code }): Diagnosis | undefined {
    if (name === 'BSONError' || (name === 'MongoServerError' && MONGO_BAD_VALUES.has(code))) return 'client-error';
    if (name === 'MongoServerError') return MONGO_TROUBLE.has(code) ? 'trouble' : 'bad-query';
    if (matches(name, /^Mongo\w*(Network|Timeout|Selection|Closed|Connected|Cleared)Error$/)) return 'trouble';
    return matches(name, /^Mongo(?!ose)\w*Error$/) ? 'failure' : undefined;
  },
};

/** A connection that cannot be made or was lost, and any library's timeout. */
export const NETWORK: Rule = {
  classify({ name, code, message, details, cause }): Diagnosis | undefined {
    // `fetch` throws a TypeError for whatever goes wrong on the way.
    const isFetch = name === 'TypeError' && matches(message, /^(fetch failed|terminated)$/);
    const isTrouble =
      matches(code, NETWORK_CODE) ||
      matches(message, NETWORK_MESSAGE) ||
      matches(name, /Timeout(Error|Exception)$|^MaxRetriesPerRequestError$/) ||
      (isFetch && field(cause, 'code') !== 'UND_ERR_INVALID_ARG') ||
      (typeof details === 'string' && GRPC_TROUBLE.includes(code));
    return isTrouble ? 'trouble' : undefined;
  },
};

/** SQLite's drivers. Their mistakes have only their messages in common. */
export const SQLITE: Rule = {
  classify({ code, message }): Diagnosis | undefined {
    if (matches(code, /^SQLITE_(BUSY|LOCKED|IOERR|FULL|CANTOPEN|NOMEM)/)) return 'trouble';
    return matches(message, SQLITE_MISTAKES) ? 'client-error' : undefined;
  },
};
