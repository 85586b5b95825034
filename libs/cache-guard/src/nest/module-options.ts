import { ConfigurableModuleBuilder } from '@nestjs/common';
import { CACHE_RULES, type CacheOptions } from '../core/policy/cache-options.js';
import { POLICY_RULES, type AnyPolicy } from '../core/policy/policy-options.js';
import { REDIS_RULES, type RedisCacheOptions } from '../redis/options.js';
import { isRecord, rules, type Rules } from '../support/rules.js';
import { SCOPE_RULE, type CacheScope } from './http/scope.js';

/** What `CacheGuardModule.forRoot` takes. */
export interface CacheGuardModuleOptions extends Omit<CacheOptions, 'defaults'>, RedisCacheOptions {
  /** A policy that every other policy extends, and the `scope` of routes and resolvers that name none. */
  defaults?: AnyPolicy & { scope?: CacheScope };
}

/** What each option of the module may hold. */
export const MODULE_RULES: Rules = rules(
  { defaults: { expected: 'an object', accepts: isRecord, fields: rules({ scope: SCOPE_RULE }, POLICY_RULES) } },
  CACHE_RULES,
  REDIS_RULES,
);

export const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder<CacheGuardModuleOptions>(
  {
    moduleName: 'CacheGuard',
  },
)
  .setClassMethodName('forRoot')
  .setFactoryMethodName('createCacheGuardOptions')
  .build();
