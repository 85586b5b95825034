import { MONGODB, MYSQL, NETWORK, POSTGRES, SQLITE } from './errors/drivers.js';
import { MIKRO_ORM, MONGOOSE, PRISMA, SEQUELIZE, TYPEORM } from './errors/orms.js';
import { hasFields, type ErrorClass, type Fields } from './errors/rule.js';
import { HTTP_STATUS } from './errors/statuses.js';

export type { ErrorClass };

/** The first that knows an error decides. A status comes first, because the app chose it. */
const RULES = [HTTP_STATUS, TYPEORM, PRISMA, MIKRO_ORM, SEQUELIZE, MONGOOSE, POSTGRES, MYSQL, SQLITE, MONGODB, NETWORK];

/** Also ends a cycle of causes. */
const MOST_WRAPPERS = 8;

/** What a thrown error says about its source. One that is not known is a failure. Never throws. */
export function classifyError(error: unknown): ErrorClass {
  try {
    return classify(error, 0) ?? 'failure';
  } catch {
    return 'failure';
  }
}

/** Whether a thrown error is the source's answer, and so no sign of trouble. */
export function isClientError(error: unknown): boolean {
  return classifyError(error) !== 'failure';
}

/** A not-found is cached, so wherever one is in doubt it is only a client error: neither kept nor counted. */
function classify(error: unknown, depth: number): ErrorClass | undefined {
  if (!hasFields(error) || depth > MOST_WRAPPERS) return undefined;
  const own = ownClass(error);
  if (own === 'failure' || own === 'client-error') return own;

  const inner = classify(innerError(error), depth + 1);
  // A catch-all makes a 404 of an outage too.
  if (own === 'not-found') return inner === 'failure' ? 'client-error' : own;
  // What was missing may be only a part of what was asked for.
  return inner === 'not-found' ? 'client-error' : inner;
}

function ownClass(error: Fields): ErrorClass | undefined {
  return RULES.map((rule) => rule.classify(error)).find(Boolean);
}

function innerError(error: Fields): unknown {
  return RULES.map((rule) => rule.unwrap?.(error)).find(hasFields) ?? error.cause;
}
