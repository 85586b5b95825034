/** `'not-found'` and `'client-error'` are answers from a working source. Anything else is a `'failure'`. */
export type ErrorClass = 'not-found' | 'client-error' | 'failure';

/**
 * An {@link ErrorClass}, with the failures told apart. `trouble` is a lost connection, a timeout or overload.
 * `bad-query` is any other error that a database sent, and `bug` an error of the language, such as a `TypeError`.
 * What is left as `failure` may be an outage, or only a bad request.
 */
export type Diagnosis = ErrorClass | 'trouble' | 'bad-query' | 'bug';

/** A thrown object, of which nothing is known. */
type Fields = Readonly<Record<string, unknown>>;

/**
 * Each judges an error itself, and not what it wraps. The first that knows it decides. A status comes first, because
 * the app chose it.
 */
const RULES = [
  byStatus,
  ofTypeOrm,
  ofPrisma,
  ofMikroOrm,
  ofSequelize,
  ofMongoose,
  ofPostgres,
  ofMysql,
  ofSqlite,
  ofMongoDb,
  ofNetwork,
];

/** Also ends a cycle of causes. */
const MOST_WRAPPERS = 8;
const BUGS: unknown[] = ['TypeError', 'SyntaxError', 'RangeError', 'ReferenceError'];

/** What a thrown error says about its source. One that is not known is a failure. Never throws. */
export function diagnose(error: unknown): Diagnosis {
  try {
    return classify(error, 0) ?? 'failure';
  } catch {
    return 'failure';
  }
}

/** The class that a diagnosis belongs to. */
export function classOf(diagnosis: Diagnosis): ErrorClass {
  return diagnosis === 'not-found' || diagnosis === 'client-error' ? diagnosis : 'failure';
}

/** Whether a thrown error is the source's answer, and so no sign of trouble. */
export function isClientError(error: unknown): boolean {
  return classOf(diagnose(error)) !== 'failure';
}

/** A not-found is cached, so wherever one is in doubt it is only a client error: neither kept nor counted. */
function classify(error: unknown, depth: number): Diagnosis | undefined {
  if (!hasFields(error) || depth > MOST_WRAPPERS) return undefined;
  const own = RULES.map((rule) => rule(error)).find(Boolean);
  if (own && own !== 'not-found') return own;

  const inner = classify(innerError(error), depth + 1);
  // A catch-all makes a 404 of an outage too.
  if (own === 'not-found') return inner && inner !== 'bug' && classOf(inner) === 'failure' ? 'client-error' : own;
  // What was missing may be only a part of what was asked for.
  if (inner === 'not-found') return 'client-error';
  return inner ?? (BUGS.includes(error.name) ? 'bug' : undefined);
}

/** GraphQL, TypeORM, Prisma and Sequelize each have their own name for `cause`. */
function innerError({ name, originalError, driverError, meta, original, parent, cause }: Fields): unknown {
  const inSequelize = matches(name, /^Sequelize/) && (original ?? parent);
  return [originalError, driverError, field(meta, 'driverAdapterError'), inSequelize].find(hasFields) ?? cause;
}

/** Errors that carry an HTTP status: Nest's, http-errors', axios's, an RpcException's and a GraphQL error's. */
function byStatus(error: Fields): Diagnosis | undefined {
  const status = statusOf(error);
  if (typeof status !== 'number' || !(status >= 400 && status < 600)) return undefined;
  if (status === 404) return 'not-found';
  if (status === 500 && isOwn(error)) {
    // A catch-all makes a 500 of everything, a bad id too, so its cause knows better.
    return (error.cause ?? error.originalError) ? undefined : 'failure';
  }
  return status >= 500 || status === 408 || status === 429 ? 'trouble' : 'client-error';
}

/** Whether the app made it to be sent, and did not get it from an upstream. Only http-errors sets `expose`. */
function isOwn(error: Fields): boolean {
  return ['getStatus', 'getError', 'extensions', 'expose'].some((mark) => mark in error);
}

function statusOf(error: Fields): unknown {
  if (typeof error.getStatus === 'function') return error.getStatus();
  return (
    statusIn(error) ??
    statusIn(error.isAxiosError === true && error.response) ??
    statusIn(typeof error.getError === 'function' && error.getError()) ??
    statusIn(field(error.extensions, 'http'))
  );
}

function statusIn(value: unknown): number | undefined {
  return [field(value, 'status'), field(value, 'statusCode')].find((status) => typeof status === 'number');
}

// Drizzle needs no rule: it has no not-found, and keeps the driver's error in `cause`.

function ofTypeOrm({ name, message }: Fields): Diagnosis | undefined {
  if (name === 'EntityNotFoundError') return 'not-found';
  const mistake = /^(Provided "\w+" value is not a number|(Undefined|Null) value encountered)/;
  return name === 'TypeORMError' && matches(message, mistake) ? 'client-error' : undefined;
}

// Values that are too long, invalid, missing or out of range, broken constraints, and missing related records.
const PRISMA_MISTAKE = /^P20(00|02|03|04|06|07|11|12|14|15|18|19|20|23|29|33)$/;
// No connection, no free connection, a transaction that timed out or met another.
const PRISMA_TROUBLE = /^P(1\d{3}|20(24|28|34|37))$/;
const ADAPTER_TROUBLE =
  /^(DatabaseNotReachable|ConnectionClosed|SocketTimeout|TooManyConnections|TransactionWriteConflict)$/;
const ADAPTER_MISTAKE = /^(LengthMismatch|ValueOutOfRange|InvalidInputValue|\w+ConstraintViolation)$/;

/** Prisma, and its driver adapters. What the adapter for PostgreSQL does not translate looks like `pg`'s error. */
function ofPrisma({ name, code, meta, kind, state, message }: Fields): Diagnosis | undefined {
  if (kind === 'mysql') return mysqlClass(code, state, message);
  if (matches(kind, ADAPTER_MISTAKE)) return 'client-error';
  if (matches(kind, ADAPTER_TROUBLE)) return 'trouble';
  if (kind === 'TableDoesNotExist' || kind === 'ColumnNotFound') return 'bad-query';
  // Prisma 8's `firstOrThrow`.
  if (name === 'RuntimeError' && code === 'RUNTIME.NO_ROWS') return 'not-found';
  if (!matches(name, /^PrismaClient|^NotFoundError$/)) return undefined;
  if (code === 'P2025' || code === 'P2001') return 'not-found';
  if (name === 'PrismaClientValidationError' || matches(code, PRISMA_MISTAKE)) return 'client-error';
  // A negative page has no code.
  if (matches(message, /Invalid value for skip argument/)) return 'client-error';
  if (name === 'PrismaClientInitializationError' || matches(code, PRISMA_TROUBLE)) return 'trouble';
  // A missing table or column.
  if (code === 'P2021' || code === 'P2022') return 'bad-query';
  // A raw query has one code for everything. Without an adapter, the database's own is beside it.
  return code === 'P2010' && matches(field(meta, 'code'), BAD_VALUE_STATE) ? 'client-error' : undefined;
}

/** MikroORM's names are common ones, so its errors are known by a method. It copies the driver's fields. */
function ofMikroOrm({ name, message, getEntity }: Fields): Diagnosis | undefined {
  if (typeof getEntity !== 'function') return undefined;
  // In strict mode the same class also stands for too many rows.
  if (name === 'NotFoundError') return matches(message, /^Wrong number of/) ? 'client-error' : 'not-found';
  // Its ValidationError is also thrown for a wrong set-up.
  const mistake = /^(Trying to set|Could not convert JS value|Value for \S+ is required|Invalid cursor)/;
  return matches(message, mistake) ? 'client-error' : undefined;
}

function ofSequelize({ name, message }: Fields): Diagnosis | undefined {
  if (name === 'SequelizeEmptyResultError') return 'not-found';
  if (matches(name, /^Sequelize(Validation|UniqueConstraint)Error$/)) return 'client-error';
  if (matches(name, /^Sequelize(Connection\w*|Timeout)Error$/)) return 'trouble';
  const mistake = /^(WHERE parameter "[^"]*" has invalid "undefined" value|Argument passed to findByPk is invalid)/;
  return matches(message, mistake) ? 'client-error' : undefined;
}

function ofMongoose({ name, errors, message }: Fields): Diagnosis | undefined {
  if (name === 'DocumentNotFoundError') return 'not-found';
  if (matches(name, /^(Cast|StrictMode|ObjectParameter|ObjectExpected)Error$/)) return 'client-error';
  // Other libraries' errors of this name have a list, and may be about a source's bad answer.
  if (name === 'ValidationError' && hasFields(errors) && !Array.isArray(errors)) return 'client-error';
  const isAway = name === 'MongooseServerSelectionError' || (name === 'MongooseError' && matches(message, /timed out/));
  return isAway ? 'trouble' : undefined;
}

/** SQLSTATE's classes for a value that does not fit its type, and for one that breaks a constraint. */
const BAD_VALUE_STATE = /^2[23][0-9A-Z]{3}$/;

// Connections, logins, a missing database, a read-only server, deadlocks, resources, locks, shutdowns and timeouts, I/O.
const POSTGRES_TROUBLE = /^(08|28|3D|25006|40|53|55P03|57|58|XX00[12])/;
/** Too many parameters, or a NUL in the text, break the protocol. */
const POSTGRES_BAD_MESSAGE = /^(bind message |invalid message format|insufficient data left)/;
// Messages that show a caller's value where the code alone would blame the query. `Number('abc')` is inlined as NaN.
const POSTGRES_MISTAKES = new Map<unknown, RegExp>([
  ['42601', /tsquery/],
  ['42703', /"(nan|infinity)"/],
]);

/** `pg`, and the ORMs that copy its fields. */
function ofPostgres({ code, severity, message }: Fields): Diagnosis | undefined {
  if (typeof severity !== 'string' || !matches(code, /^[0-9A-Z]{5}$/)) return undefined;
  // A bad connection setting has a bad value's code, but it ends the session.
  if (severity === 'FATAL' || severity === 'PANIC') return 'trouble';
  if (matches(code, POSTGRES_TROUBLE) && !matches(message, POSTGRES_BAD_MESSAGE)) return 'trouble';
  // P0002 is a function's "no rows", which need not be the row that was asked for.
  if (matches(code, BAD_VALUE_STATE) || code === 'P0002') return 'client-error';
  return POSTGRES_MISTAKES.get(code)?.test(String(message)) ? 'client-error' : 'bad-query';
}

// The same troubles as PostgreSQL's, by SQLSTATE, and by number where that is a general one.
const MYSQL_TROUBLE_STATE = /^(08|28|40|70100|HY001)/;
const MYSQL_TROUBLE = new Set<unknown>([
  1021, 1030, 1040, 1041, 1044, 1049, 1114, 1129, 1130, 1135, 1203, 1205, 1226, 1290, 1836, 3024, 3572, 4031,
]);
const MYSQL_PACKET_TOO_LARGE = 1153;
const MYSQL_MISTAKES = new Map<unknown, RegExp>([
  [1054, /'(NaN|Infinity)'/],
  [1064, /near '(NaN|Infinity|-\d)/],
]);
// Bad values that have another SQLSTATE: a regular expression, truncation, collations, characters, wrong values.
const MYSQL_BAD_VALUES = new Set<unknown>([1139, 1265, 1267, 1300, 1366, 1411, 1525, 3854, 3988]);
const MYSQL_AMBIGUOUS_COLUMN = 1052;

/** `mysql2`, and the ORMs that copy its fields. */
function ofMysql({ errno, sqlState, message }: Fields): Diagnosis | undefined {
  if (matches(message, /^Bind parameters must not contain undefined/)) return 'client-error';
  return typeof errno === 'number' && typeof sqlState === 'string' ? mysqlClass(errno, sqlState, message) : undefined;
}

/** The class of an error that a MySQL or MariaDB server sent. */
function mysqlClass(errno: unknown, state: unknown, message: unknown): Diagnosis {
  if (MYSQL_TROUBLE.has(errno)) return 'trouble';
  if (matches(state, MYSQL_TROUBLE_STATE) && errno !== MYSQL_PACKET_TOO_LARGE) return 'trouble';
  // A fault of the query that shares its SQLSTATE with the constraints.
  if (errno === MYSQL_AMBIGUOUS_COLUMN) return 'bad-query';
  if (matches(state, BAD_VALUE_STATE) || MYSQL_BAD_VALUES.has(errno)) return 'client-error';
  return MYSQL_MISTAKES.get(errno)?.test(String(message)) ? 'client-error' : 'bad-query';
}

// Hosts that are away, logins, locks, timeouts, shutdowns, elections and overload.
const MONGO_TROUBLE = new Set<unknown>([
  6, 7, 13, 18, 24, 50, 89, 91, 112, 189, 262, 462, 9001, 10_107, 11_600, 11_602, 13_435, 13_436, 16_500,
]);
// A bad value, a duplicate key, a bad regular expression.
const MONGO_BAD_VALUES = new Set<unknown>([2, 11_000, 51_091]);

/** MongoDB's driver, whose errors Mongoose passes on. */
function ofMongoDb({ name, code }: Fields): Diagnosis | undefined {
  if (name === 'BSONError' || (name === 'MongoServerError' && MONGO_BAD_VALUES.has(code))) return 'client-error';
  if (name === 'MongoServerError') return MONGO_TROUBLE.has(code) ? 'trouble' : 'bad-query';
  if (matches(name, /^Mongo\w*(Network|Timeout|Selection|Closed|Connected|Cleared)Error$/)) return 'trouble';
  return matches(name, /^Mongo(?!ose)\w*Error$/) ? 'failure' : undefined;
}

// Node's, undici's, mysql2's and postgres.js's.
const NETWORK_CODE =
  /^(E(CONN[A-Z]+|(SOCKET)?TIMEDOUT|PIPE|NOTFOUND|AI_AGAIN|(HOST|NET)(UNREACH|DOWN)|ADDRNOTAVAIL|MFILE)|UND_ERR_(SOCKET|\w+_TIMEOUT)|PROTOCOL_(CONNECTION_LOST|SEQUENCE_TIMEOUT)|CONNECT(_TIMEOUT|ION_[A-Z]+))$/;
// `pg`, mysql2 and ioredis give these no code. Only the start is matched, since the rest may quote a caller.
const NETWORK_MESSAGE =
  /^(Connection (terminated|is closed)|timeout (exceeded when trying|expired)|Query read timeout|Client has encountered a connection error|Queue limit reached|Can't add new command when|Command timed out|connect E[A-Z]+\b)/;
// gRPC's DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED and UNAVAILABLE.
const GRPC_TROUBLE: unknown[] = [4, 8, 14];

/** A connection that cannot be made or was lost, and any library's timeout. */
function ofNetwork({ name, code, message, details, cause }: Fields): Diagnosis | undefined {
  // `fetch` throws a TypeError for whatever goes wrong on the way.
  const isFetch = name === 'TypeError' && matches(message, /^(fetch failed|terminated)$/);
  const isTrouble =
    matches(code, NETWORK_CODE) ||
    matches(message, NETWORK_MESSAGE) ||
    // Knex puts the SQL before pg's message. A server's error could quote the same words, but it has a code.
    (code === undefined && matches(message, / - Connection terminated unexpectedly$/)) ||
    matches(name, /Timeout(Error|Exception)$|^MaxRetriesPerRequestError$/) ||
    (isFetch && field(cause, 'code') !== 'UND_ERR_INVALID_ARG') ||
    (typeof details === 'string' && GRPC_TROUBLE.includes(code));
  return isTrouble ? 'trouble' : undefined;
}

const SQLITE_MISTAKES = /no such column: (NaN|Infinity)\b|datatype mismatch$|(UNIQUE|NULL|KEY|CHECK) constraint failed/;

/** SQLite's drivers. Their mistakes have only their messages in common. */
function ofSqlite({ code, message }: Fields): Diagnosis | undefined {
  if (matches(code, /^SQLITE_(BUSY|LOCKED|IOERR|FULL|CANTOPEN|NOMEM)/)) return 'trouble';
  return matches(message, SQLITE_MISTAKES) ? 'client-error' : undefined;
}

/** What `fetch`, Node and axios throw when the signal that they were given aborts. */
const ABORT_NAMES: unknown[] = ['AbortError', 'CanceledError'];
const MOST_CAUSES = 4;

/**
 * What ended a load: the `caller`'s signal, which is among its arguments; a `deadline`, which is a slow source's fault
 * unless the caller set it; or an `unknown` signal, which may be either.
 */
export type Abort = 'caller' | 'deadline' | 'unknown';

/** Whether an AbortSignal ended a load. Never throws. */
export function abortOf(error: unknown, args: readonly unknown[]): Abort | undefined {
  try {
    if (args.some(holdsAbortedSignal)) return 'caller';
    let abort: Abort | undefined;
    for (let cause = error, depth = 0; hasFields(cause) && depth < MOST_CAUSES; cause = causeOf(cause), depth++) {
      if (cause instanceof DOMException && cause.name === 'TimeoutError') return 'deadline';
      if (ABORT_NAMES.includes(cause.name)) abort = 'unknown';
    }
    return abort;
  } catch {
    return undefined;
  }
}

/** axios keeps the signal's reason with its request. */
function causeOf(error: Fields): unknown {
  return error.cause ?? (error.config as { signal?: AbortSignal } | undefined)?.signal?.reason;
}

function holdsAbortedSignal(argument: unknown): boolean {
  // An own field only: a request's getter makes a signal, which may abort as soon as the request has been read.
  const own: unknown = hasFields(argument) && Object.getOwnPropertyDescriptor(argument, 'signal')?.value;
  return [argument, own].some((signal) => signal instanceof AbortSignal && signal.aborted);
}

function hasFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null;
}

/** A field of something that need not be an object. */
function field(value: unknown, name: string): unknown {
  return hasFields(value) ? value[name] : undefined;
}

/** Whether a value is a string of that pattern. */
function matches(value: unknown, pattern: RegExp): boolean {
  return typeof value === 'string' && pattern.test(value);
}
