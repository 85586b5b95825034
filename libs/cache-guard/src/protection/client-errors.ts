import { MONGODB, MYSQL, NETWORK, POSTGRES, SQLITE } from './errors/drivers.js';
import { MIKRO_ORM, MONGOOSE, PRISMA, SEQUELIZE, TYPEORM } from './errors/orms.js';
import { hasFields, type Diagnosis, type ErrorClass, type Fields } from './errors/rule.js';
import { HTTP_STATUS } from './errors/statuses.js';

export type { Diagnosis, ErrorClass };

/** The first that knows an error decides. A status comes first, because the app chose it. */
const RULES = [HTTP_STATUS, TYPEORM, PRISMA, MIKRO_ORM, SEQUELIZE, MONGOOSE, POSTGRES, MYSQL, SQLITE, MONGODB, NETWORK];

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
  const own = ownClass(error);
  if (own && own !== 'not-found') return own;

  const inner = classify(innerError(error), depth + 1);
  // A catch-all makes a 404 of an outage too.
  if (own === 'not-found') return inner && inner !== 'bug' && classOf(inner) === 'failure' ? 'client-error' : own;
  // What was missing may be only a part of what was asked for.
  if (inner === 'not-found') return 'client-error';
  return inner ?? (BUGS.includes(error.name) ? 'bug' : undefined);
}

function ownClass(error: Fields): Diagnosis | undefined {
  return RULES.map((rule) => rule.classify(error)).find(Boolean);
}

function innerError(error: Fields): unknown {
  return RULES.map((rule) => rule.unwrap?.(error)).find(hasFields) ?? error.cause;
}
