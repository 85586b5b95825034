import { AsyncLocalStorage } from 'node:async_hooks';
import { types } from 'node:util';
import { isObject } from '../support/objects.js';
import { is, rule, type Rule } from '../support/rules.js';

/** More of the async context that splits nothing: the names of fields or of a store's class, or a storage itself. */
export type IgnoredContext = readonly (string | AsyncLocalStorage<unknown>)[];

/** The validation rule for `ignore.context`. */
export const IGNORED_CONTEXT_RULE: Rule = rule(
  'an array of names and AsyncLocalStorage objects',
  (list) => Array.isArray(list) && list.every((item) => is.text.accepts(item) || item instanceof AsyncLocalStorage),
);

/** Whose stores a storage holds. Those of a `neutral` one split nothing. */
export type StoreKind = 'app' | 'neutral' | 'mikro-orm';

/** Fields that a library's stores have, and that no app's would have together. */
const NEUTRAL_STORES = {
  OpenTelemetry: ['_currentContext', 'getValue'],
  Sentry: ['scope', 'isolationScope'],
  'New Relic': ['_transaction', '_segment'],
  Elastic: ['_trans', '_spans'],
  'nestjs-pino': ['logger', 'responseLogger'],
  'typeorm-transactional': ['layers', 'enter', 'exit'],
};

/** The methods of loggers, spans and transactions, whatever field they are kept in. */
const HANDLES = [['info', 'warn', 'error'], ['log', 'warn', 'error'], ['spanContext'], ['abortTransaction']];

const ID = /^(x[-_]?)?((req|request|correlation|trace|span)[-_]?id|trace(parent|state))$/i;
const SERVICE = /^(logger|tracer|(nestjs-cls:)?CLS_ID|TRANSACTION_(CLS_KEY|TOKEN)(_.*)?)$/;
/** Where @nestjs/observe keeps its place in a trace. The app's attributes are in the same store, and do count. */
const OBSERVE = /^(#caller|#registryKey|nestjs\.observe\.activeJob)$/;
const TRANSACTION = /^(tx|trx|txn|transaction)$/;

/** Tells whose a storage is, from its first store. */
export function kindOf(storage: object, store: unknown): StoreKind {
  if (storage.constructor.name === 'DatadogStorage') return 'neutral';
  if (!isObject(store) || types.isProxy(store)) return 'app';
  if (Object.values(NEUTRAL_STORES).some((fields) => fields.every((field) => field in store))) return 'neutral';
  const { map, em } = store as { map?: Map<unknown, unknown>; em?: unknown };
  const isManager = (value: unknown): boolean => answersTo(value, ['getFilterParams', 'getUnitOfWork']);
  if (map instanceof Map && map.size > 0 && [...map.values()].every(isManager)) return 'mikro-orm';
  // MikroORM's `TransactionContext`, and Sequelize's transaction.
  const isTransaction = (isManager(em) && Object.keys(store).length <= 2) || answersTo(store, ['commit', 'rollback']);
  return isTransaction && store.constructor !== Object ? 'neutral' : 'app';
}

/** Whether a field with this name is an id or a service that splits nothing, whatever it holds. */
export function isNeutralName(name: string): boolean {
  return ID.test(name) || SERVICE.test(name) || OBSERVE.test(name);
}

/** Whether a value is a logger, a span or a MongoDB session. It counts as absent. */
export function isHandle(value: unknown): boolean {
  return typeof value === 'object' && HANDLES.some((methods) => answersTo(value, methods));
}

/** Whether a field is named for a transaction. It counts as absent unless it holds data, such as a payment. */
export function namesTransaction(key: unknown): boolean {
  return typeof key === 'string' && TRANSACTION.test(key);
}

/** What `ignore.context` calls a field. */
export function nameOf(key: unknown): string | undefined {
  return typeof key === 'symbol' ? key.description : typeof key === 'string' ? key : undefined;
}

/** It runs getters, so that a proxy can stand for a logger or a transaction. */
function answersTo(value: unknown, names: readonly string[]): boolean {
  return names.every((name) => typeof (value as Record<string, unknown> | null | undefined)?.[name] === 'function');
}
