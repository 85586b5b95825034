import { inspect } from 'node:util';
import type { Cache } from '../../core/cache.js';
import type { LoadContext } from '../../core/model/parent-load.js';
import { isObject } from '../../support/objects.js';
import { ownerText, type OwnerId } from '../../support/owner.js';
import { is, type Rule } from '../../support/rules.js';
import { watchFields } from '../../support/watch.js';
import { digest } from '../../values/digest.js';
import { PARAM } from '../internals/method-info.js';
import { sessionContents, sessionOf } from '../internals/request-inputs.js';
import { misuse } from '../misuse.js';
import { locationOf, type HttpRequest } from './messages.js';
import type { Ignored } from './neutral-names.js';
import { PrivateScope } from './private-scope.js';

/**
 * Which callers share a route's or resolver's cached result. `'private'` keeps apart requests that differ in anything
 * that the handler can answer from, `'public'` shares one entry, and a function keeps one for each id it returns.
 */
export type CacheScope =
  | 'private'
  | 'public'
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- the request's type belongs to the app's platform
  | ((request: any) => OwnerId | undefined);

/** The validation rule for `scope`. */
export const SCOPE_RULE: Rule = is.either(is.oneOf('private', 'public'), is.function);

/** The variant that all callers share. */
export const SHARED = '';

/** The parameters that a private scope keeps apart by itself, so that a key need not. */
export const SCOPED_PARAMS: readonly number[] = [PARAM.request, PARAM.response, PARAM.session];

const NOTHING: readonly unknown[] = [];
const WHOLE = { depth: 8, maxArrayLength: null, maxStringLength: null };

/** Applies the `scope` option of one method. Variants are hashed, since they may hold credentials. */
export class Scope {
  /** Set where the scope is `'private'`. */
  readonly private: PrivateScope | undefined;
  readonly isPublic: boolean;

  constructor(
    private readonly option: CacheScope | undefined,
    { cache, ignored }: { cache: Cache; ignored: Ignored },
    private readonly where: string,
    perRequest: boolean,
  ) {
    this.private = isPrivate(option) ? new PrivateScope(cache, ignored, where, perRequest, !option) : undefined;
    this.isPublic = option === 'public';
  }

  /**
   * The variant that a request, or a GraphQL context, reads; undefined where it is not to be cached. A private one
   * takes in `given`, the arguments that the key may lack.
   */
  variantOf(source: unknown, given = NOTHING): string | undefined {
    if (this.isPublic) return SHARED;
    const request = requestIn(source);
    if (this.private) {
      const user = (source as { user?: unknown } | undefined)?.user;
      return this.private.variantOf(request, user === request?.user ? given : [user, ...given]);
    }
    const owner = source === undefined ? undefined : (this.option as (request: unknown) => unknown)(request);
    // NaN is what `Number` makes of an id that is absent.
    if (owner === undefined || owner === null || Number.isNaN(owner)) return undefined;
    const text = ownerText(owner);
    if (text !== undefined) return digest(`=${text}`);
    // Any other object would become the same text, and so would share one entry among all callers.
    const cure = 'Return a string, a number, a BigInt, an ObjectId or undefined';
    throw misuse(this.where, `"scope" returned a value of type ${typeof owner}. ${cure}`);
  }

  /** Runs the handler of a load, and watches what it does with its request, if it has one. */
  load(request: HttpRequest | undefined, context: LoadContext, run: () => unknown, queryReads = 0): unknown {
    if (!isObject(request)) return run();
    if (this.private) return this.private.load(request, context, run, queryReads);
    return isObject(sessionOf(request)) ? guardSession(request, context, run) : run();
  }

  /** The request's URL for a key. Only a private scope can leave out tracking parameters, as it notices their use. */
  locationOf(request: HttpRequest): string {
    return this.private ? this.private.locationOf(request) : locationOf(request);
  }
}

/** Whether the option means `'private'`, on a route or resolver. */
export function isPrivate(scope: CacheScope | undefined): boolean {
  return scope === undefined || scope === 'private';
}

/** The request of a GraphQL context, or else the source itself. */
export function requestIn(source: unknown): HttpRequest | undefined {
  return ((source as { req?: unknown } | undefined)?.req ?? source) as HttpRequest | undefined;
}

/** Runs a handler whose variant does not hold the session. A hit would skip a change to that, such as signing out. */
async function guardSession(request: HttpRequest, context: LoadContext, run: () => unknown): Promise<unknown> {
  const session = sessionOf(request)!;
  // Not JSON, which throws for a BigInt or a cycle in what a guard has attached.
  const contents = (): string => inspect(sessionContents(request), WHOLE);
  const before = contents();
  // Setting what this session has already would change the next one.
  const undo = watchFields(session, { read() {}, readAll() {}, write: () => context.keepPrivate() });
  try {
    return await run();
  } finally {
    undo();
    if (sessionOf(request) !== session || contents() !== before) context.keepPrivate();
  }
}
