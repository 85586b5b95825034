import type { Cache } from '../../core/cache.js';
import { is, type Rule } from '../../support/rules.js';
import { digest } from '../../values/keys.js';
import { misuse } from '../misuse.js';
import { PrivateScope } from './private-scope.js';

/**
 * Which callers share a route's or resolver's cached result. `'private'` keeps apart requests that differ in anything
 * that could identify the caller, `'public'` shares one entry, and a function keeps one for each string it returns.
 */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- the request's type belongs to the app's platform
export type CacheScope = 'private' | 'public' | ((request: any) => string | undefined);

/** The validation rule for `scope`. */
export const SCOPE_RULE: Rule = is.either(is.oneOf('private', 'public'), is.function);

/** The variant that all callers share. */
export const SHARED = '';

/** The variant of an entry that a request, or a GraphQL context, reads; undefined where it is not to be cached. */
export type VariantOf = (requestOrContext: unknown) => string | undefined;

/** Turns a `scope` option into the function that applies it. Variants are hashed, since they may hold credentials. */
export function variantsBy(scope: CacheScope | undefined, cache: Cache, where: string): VariantOf {
  if (scope === 'public') return () => SHARED;
  if (typeof scope !== 'function') {
    const privateScope = new PrivateScope(cache, where, scope === undefined);
    return (source) => privateScope.variantOf(requestIn(source), (source as { user?: unknown } | undefined)?.user);
  }
  return (source) => {
    const owner: unknown = source === undefined ? undefined : scope(requestIn(source));
    if (owner === undefined || owner === null) return undefined;
    // Any object would become the same text, and so would share one entry among all callers.
    if (typeof owner === 'string' || typeof owner === 'number') return digest(`=${owner}`);
    throw misuse(where, `"scope" returned a value of type ${typeof owner}. Return a string, or undefined`);
  };
}

function requestIn(source: unknown): unknown {
  return (source as { req?: unknown } | undefined)?.req ?? source;
}
