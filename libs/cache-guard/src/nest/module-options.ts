import { ConfigurableModuleBuilder } from '@nestjs/common';
import { CACHE_RULES, type CacheOptions } from '../core/policy/cache-options.js';
import { POLICY_RULES, type AnyPolicy } from '../core/policy/policy-options.js';
import { REDIS_RULES, type RedisCacheOptions } from '../redis/options.js';
import { isRecord, rules, type Rules } from '../support/rules.js';
import { IGNORE_RULE, type IgnoreOptions } from './http/ignored.js';
import { SCOPE_RULE, type CacheScope } from './http/scope.js';

/** The options of `CacheGuardModule.forRoot`. */
export interface CacheGuardModuleOptions extends Omit<CacheOptions, 'defaults'>, RedisCacheOptions {
  /** A policy that every other policy extends, and the `scope` of routes and resolvers that set none. */
  defaults?: AnyPolicy & { scope?: CacheScope };
  /** More headers, cookies and query parameters that do not split a private response. */
  ignore?: IgnoreOptions;
}

/** The validation rules for the module's options. */
export const MODULE_RULES: Rules = rules(
  {
    defaults: { expected: 'an object', accepts: isRecord, fields: rules({ scope: SCOPE_RULE }, POLICY_RULES) },
    ignore: IGNORE_RULE,
  },
  CACHE_RULES,
  REDIS_RULES,
);

/** The base class that gives the module `forRoot` and `forRootAsync`, and the token of their options. */
export const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder<CacheGuardModuleOptions>(
  {
    moduleName: 'CacheGuard',
  },
)
  .setClassMethodName('forRoot')
  .setFactoryMethodName('createCacheGuardOptions')
  .build();
