import { is, type Rule } from '../../support/rules.js';

/**
 * Whose answer a route or resolver gives: `'private'` keeps apart requests that differ in anything that could
 * identify the caller, `'public'` is one answer for all, and a function gives one answer for each string it returns.
 */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- the request's type belongs to the app's platform
export type CacheScope = 'private' | 'public' | ((request: any) => string | undefined);

/** What `scope` may hold. */
export const SCOPE_RULE: Rule = is.either(is.oneOf('private', 'public'), is.function);
