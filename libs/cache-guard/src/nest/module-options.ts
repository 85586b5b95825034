import {
  ConfigurableModuleBuilder,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
  type Provider,
} from '@nestjs/common';
import { CACHE_RULES, type CacheOptions } from '../core/policy/cache-options.js';
import { POLICY_RULES, type AnyPolicy, type ParsedPolicy } from '../core/policy/policy-options.js';
import { REDIS_RULES, type RedisCacheOptions } from '../redis/options.js';
import type { Clock } from '../support/clock.js';
import { type OrText, isRecord, parseOptions, rules, type Rules } from '../support/rules.js';
import { IGNORE_RULE, type IgnoreOptions } from './http/neutral-names.js';
import { SCOPE_RULE, type CacheScope } from './http/scope.js';

/** The options of `CacheGuardModule.forRoot`. */
export interface CacheGuardModuleOptions extends OrText<Omit<CacheOptions, 'defaults' | 'ignore'>>, RedisCacheOptions {
  /** A policy that every other policy extends, and the `scope` of routes and resolvers that set none. */
  defaults?: AnyPolicy & { scope?: CacheScope };
  /** More headers, cookies, query parameters and parts of the async context that split nothing. */
  ignore?: IgnoreOptions;
}

/** The module's options, once they have been checked. */
export interface ParsedModuleOptions extends CacheOptions, RedisCacheOptions {
  ignore?: IgnoreOptions;
  defaults?: ParsedPolicy & { scope?: CacheScope };
}

/** Where the module's options are given, for messages. */
export const FOR_ROOT = 'CacheGuardModule.forRoot';

const MODULE_RULES: Rules = rules(
  {
    defaults: { expected: 'an object', accepts: isRecord, fields: rules({ scope: SCOPE_RULE }, POLICY_RULES) },
    ignore: IGNORE_RULE,
  },
  CACHE_RULES,
  REDIS_RULES,
);

/** Throws for the first option of the module that is bad. */
export function parseModuleOptions(options: CacheGuardModuleOptions): ParsedModuleOptions {
  return parseOptions(options, MODULE_RULES, FOR_ROOT);
}

/** The base class that gives the module `forRoot` and `forRootAsync`, and the token of their options. */
export const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder<CacheGuardModuleOptions>(
  {
    moduleName: 'CacheGuard',
  },
)
  .setClassMethodName('forRoot')
  .setFactoryMethodName('createCacheGuardOptions')
  .build();

/** The provider of the module's options, once they have been checked. */
export const CACHE_GUARD_OPTIONS = Symbol('CACHE_GUARD_OPTIONS');

/** The provider of the `Clock` that lifetimes, deadlines and refreshes follow. */
export const CACHE_GUARD_CLOCK = Symbol('CACHE_GUARD_CLOCK');

/** The provider of the `() => number` that jitter is drawn from. */
export const CACHE_GUARD_RANDOM = Symbol('CACHE_GUARD_RANDOM');

/** The provider of the app's `Patches`. */
export const CACHE_GUARD_PATCHES = Symbol('CACHE_GUARD_PATCHES');

/** The token of a {@link Sandbox}, which only the testing module provides. */
export const CACHE_GUARD_SANDBOX = Symbol('CACHE_GUARD_SANDBOX');

/** Where one is provided, the cache uses its clock and random numbers, and no Redis. */
export interface Sandbox {
  clock: Clock;
  random: () => number;
}

/** The options of `forRootAsync` and `registerAsync`. `Method` is the one that a `useClass` must have. */
export type AsyncOptions<Options, Method extends string> = ConfigurableModuleAsyncOptions<Options, Method> & {
  /** Providers that the factory or class may inject, though no imported module exports them. */
  extraProviders?: Provider[];
};

/** Adds `extraProviders` to the module. They come last, so one may stand in for the class of `useClass`. */
export function withExtraProviders(
  module: DynamicModule,
  { extraProviders = [] }: { extraProviders?: Provider[] },
): DynamicModule {
  return { ...module, providers: [...(module.providers ?? []), ...extraProviders] };
}
