import type { BloomId } from '../../bloom/bloom-filter.js';
import { POLICY_RULES, type ParsedPolicy } from '../../core/policy/policy-options.js';
import { is, rules, type Rules } from '../../support/rules.js';
import { SCOPE_RULE, type CacheScope } from '../http/scope.js';

type OfArguments<T> = (...args: readonly unknown[]) => T;
type ArgumentLists = Iterable<unknown[]> | AsyncIterable<unknown[]>;

/** The options of `@Cacheable` and `@CacheableMany`, once they have been checked. */
export interface ReadOptions extends ParsedPolicy {
  key?: string | OfArguments<string>;
  when?: OfArguments<boolean>;
  scope?: CacheScope;
  edge?: boolean | { skipGuards?: boolean; ignoreReads?: boolean };
  warm?: (self: object) => ArgumentLists | Promise<ArgumentLists>;
}

/** Which filter a created row is added to. */
export interface AddTo<Result = unknown> {
  bloom: string;
  id: (result: Result) => BloomId | readonly BloomId[];
}

/** The options of `@CachePut`, once they have been checked. */
export interface PutOptions extends ParsedPolicy {
  key: string | OfArguments<string>;
  addTo?: AddTo;
}

/** The options of `@CacheEvict`, once they have been checked. */
export interface EvictOptions {
  key?: string | readonly string[] | OfArguments<string | readonly string[]>;
  tags?: readonly string[] | OfArguments<readonly string[]>;
  all?: boolean;
  addTo?: AddTo;
}

const key = is.either(is.text, is.function);
const addTo = is.object({ bloom: is.text, id: is.function }, ['bloom', 'id']);
const edge = is.either(is.boolean, is.object({ skipGuards: is.boolean, ignoreReads: is.boolean }));
const reading = rules({ key, when: is.function, scope: SCOPE_RULE, warm: is.function }, POLICY_RULES);

/** The validation rules for `@Cacheable`. */
export const READ_RULES: Rules = rules({ edge }, reading);

/** The validation rules for `@CacheableMany`. */
export const READ_MANY_RULES: Rules = rules({ key: is.function }, reading);

/** The validation rules for `@CachePut`. */
export const PUT_RULES: Rules = rules({ key, addTo }, POLICY_RULES);

/** The validation rules for `@CacheEvict`. */
export const EVICT_RULES: Rules = rules({
  key: is.either(is.text, is.texts, is.function),
  tags: is.either(is.texts, is.function),
  all: is.boolean,
  addTo,
});
