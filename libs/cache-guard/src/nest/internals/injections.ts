import type { ForwardReference } from '@nestjs/common';
import { PARAMTYPES_METADATA, PROPERTY_DEPS_METADATA, SELF_DECLARED_DEPS_METADATA } from '@nestjs/common/constants.js';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Module } from '@nestjs/core/injector/module.js';

/** One thing that a provider injects. `wrapper` is undefined where no module provides it. */
export interface Injection {
  readonly token: unknown;
  readonly wrapper: InstanceWrapper | undefined;
}

/**
 * What a provider injects, found as Nest finds it. Nest's own record would not do: it grows as instances are built, so
 * for a request-scoped or transient provider it depends on what has been called so far.
 */
export function injectionsOf({ metatype, inject, host }: InstanceWrapper): Injection[] {
  const declared: unknown[] = inject ?? (metatype ? tokensOf(metatype) : []);
  return Array.from(declared, (given) => {
    const named = (given as { token?: unknown } | undefined)?.token;
    const reference = typeof given === 'object' && named !== undefined ? named : given;
    const token: unknown = (reference as Partial<ForwardReference> | undefined)?.forwardRef?.() ?? reference;
    return { token, wrapper: host && (host.providers.get(token as string) ?? imported(token as string, host)) };
  });
}

/** The tokens of a class's constructor parameters, and then those of its injected properties. */
export function tokensOf(type: object): unknown[] {
  const read = <T>(key: string): T[] => Reflect.getMetadata(key, type) ?? [];
  const parameters = [...read(PARAMTYPES_METADATA)];
  for (const { index, param } of read<{ index: number; param: unknown }>(SELF_DECLARED_DEPS_METADATA)) {
    parameters[index] = param;
  }
  return [...parameters, ...read<{ type: unknown }>(PROPERTY_DEPS_METADATA).map(({ type }) => type)];
}

/** Past the first step, only the modules that are exported again count. Global modules are among the imports. */
function imported(token: string, module: Module, seen?: Set<Module>): InstanceWrapper | undefined {
  const visible = [...module.imports].filter((other) => !seen || module.exports.has(other.metatype));
  seen ??= new Set();
  for (const other of visible) {
    if (seen.has(other)) continue;
    seen.add(other);
    const found = (other.exports.has(token) && other.providers.get(token)) || imported(token, other, seen);
    if (found) return found;
  }
  return undefined;
}
