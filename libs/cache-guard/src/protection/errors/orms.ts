import { BAD_VALUE_STATE, mysqlClass } from './drivers.js';
import { field, hasFields, matches, type Diagnosis, type Rule } from './rule.js';

// Drizzle needs no rule: it has no not-found, and keeps the driver's error in `cause`.

/** TypeORM. */
export const TYPEORM: Rule = {
  classify({ name, message }): Diagnosis | undefined {
    if (name === 'EntityNotFoundError') return 'not-found';
    const mistake = /^(Provided "\w+" value is not a number|(Undefined|Null) value encountered)/;
    return name === 'TypeORMError' && matches(message, mistake) ? 'client-error' : undefined;
  },
  unwrap: (error) => error.driverError,
};

// Values that are too long, invalid, missing or out of range, broken constraints, and missing related records.
const PRISMA_MISTAKE = /^P20(00|02|03|04|06|07|11|12|14|15|18|19|20|23|29|33)$/;
// No connection, no free connection, a transaction that timed out or met another.
const PRISMA_TROUBLE = /^P(1\d{3}|20(24|28|34|37))$/;
const ADAPTER_TROUBLE =
  /^(DatabaseNotReachable|ConnectionClosed|SocketTimeout|TooManyConnections|TransactionWriteConflict)$/;
const ADAPTER_MISTAKE = /^(LengthMismatch|ValueOutOfRange|InvalidInputValue|\w+ConstraintViolation)$/;

/** Prisma, and its driver adapters. What the adapter for PostgreSQL does not translate looks like `pg`'s error. */
export const PRISMA: Rule = {
  classify({ name, code, meta, kind, state, message }): Diagnosis | undefined {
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
  },
  unwrap: (error) => field(error.meta, 'driverAdapterError'),
};

/** MikroORM. Its names are common ones, so its errors are known by a method. It copies the driver's fields. */
export const MIKRO_ORM: Rule = {
  classify({ name, message, getEntity }): Diagnosis | undefined {
    if (typeof getEntity !== 'function') return undefined;
    // In strict mode the same class also stands for too many rows.
    if (name === 'NotFoundError') return matches(message, /^Wrong number of/) ? 'client-error' : 'not-found';
    // Its ValidationError is also thrown for a wrong set-up.
    const mistake = /^(Trying to set|Could not convert JS value|Value for \S+ is required|Invalid cursor)/;
    return matches(message, mistake) ? 'client-error' : undefined;
  },
};

/** Sequelize. */
export const SEQUELIZE: Rule = {
  classify({ name, message }): Diagnosis | undefined {
    if (name === 'SequelizeEmptyResultError') return 'not-found';
    if (matches(name, /^Sequelize(Validation|UniqueConstraint)Error$/)) return 'client-error';
    if (matches(name, /^Sequelize(Connection\w*|Timeout)Error$/)) return 'trouble';
    const mistake = /^(WHERE parameter "[^"]*" has invalid "undefined" value|Argument passed to findByPk is invalid)/;
    return matches(message, mistake) ? 'client-error' : undefined;
  },
  unwrap: ({ name, original, parent }) => (matches(name, /^Sequelize/) ? (original ?? parent) : undefined),
};

/** Mongoose. */
export const MONGOOSE: Rule = {
  classify({ name, errors, message }): Diagnosis | undefined {
    if (name === 'DocumentNotFoundError') return 'not-found';
    if (matches(name, /^(Cast|StrictMode|ObjectParameter|ObjectExpected)Error$/)) return 'client-error';
    // Other libraries' errors of this name have a list, and may be about a source's bad answer.
    if (name === 'ValidationError' && hasFields(errors) && !Array.isArray(errors)) return 'client-error';
    const isAway =
      name === 'MongooseServerSelectionError' || (name === 'MongooseError' && matches(message, /timed out/));
    return isAway ? 'trouble' : undefined;
  },
};
