import { EventEmitter } from 'node:events';
import { types } from 'node:util';
import type { ForwardReference, Type } from '@nestjs/common';
import { PARAMTYPES_METADATA, PROPERTY_DEPS_METADATA, SELF_DECLARED_DEPS_METADATA } from '@nestjs/common/constants.js';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Module } from '@nestjs/core/injector/module.js';
import { isNative, lineageOf, sourceOf } from '../../support/objects.js';
import { addedMembersOf, stableName } from '../../values/classes/schema.js';
import { digest } from '../../values/digest.js';
import { decorationsOf, EXPLORER } from '../decorators/decoration.js';

// The code of a provider, as text that is the same in every process that runs it. It is read from the source of
// classes and functions, which a tracer's patches leave alone, and never from data, which is the environment's.

const READS_CONTEXT = /\.getStore\(|\.getClsService\(/;

// An app's providers share most of what they inject.
const digests = new WeakMap<object, string>();
const readers = new WeakMap<object, boolean>();

/** One thing that a provider injects. `wrapper` is undefined where no module provides it. */
interface Injection {
  readonly token: unknown;
  readonly wrapper: InstanceWrapper | undefined;
}

/** A digest of these providers, and of all that they inject at any depth. */
export function codeOfProviders(roots: readonly InstanceWrapper[]): string {
  const parts = Array.from(reachedFrom(roots), (wrapper) => [
    codeOfToken(wrapper.token),
    codeOfProvider(wrapper),
    ...appInjectionsOf(wrapper).map(({ token }) => codeOfToken(token)),
  ]);
  return digest(JSON.stringify(parts.flat()));
}

/** Whether the source of a provider, or of one that it injects, shows a read of the async context. */
export function mentionsContext(root: InstanceWrapper): boolean {
  const classes = [...reachedFrom([root])].flatMap(({ token, metatype }) => [token, metatype]);
  return classes.some((type) => typeof type === 'function' && isReader(type as Type));
}

/** A digest of a function, or of a class with its base classes. */
export function codeOf(type: object): string {
  if (!digests.has(type)) digests.set(type, digest(sourcesOf(type as Type).join('\n')));
  return digests.get(type)!;
}

function isReader(type: Type): boolean {
  if (!readers.has(type)) readers.set(type, READS_CONTEXT.test(sourcesOf(type).join('\n')));
  return readers.get(type)!;
}

function reachedFrom(roots: readonly InstanceWrapper[]): Set<InstanceWrapper> {
  const reached = new Set(roots);
  for (const wrapper of reached) {
    for (const injected of appInjectionsOf(wrapper)) if (injected.wrapper) reached.add(injected.wrapper);
  }
  return reached;
}

/** How the cache itself is set up says nothing about a result. */
function appInjectionsOf(wrapper: InstanceWrapper): Injection[] {
  return injectionsOf(wrapper).filter((injected) => !injected.wrapper?.host?.providers.has(EXPLORER));
}

function sourcesOf(type: Type): string[] {
  // By the prototypes, since a class decorator may have put a proxy in the place of the class.
  const lineage = lineageOf(type.prototype ?? null);
  // Node's own classes would make the digest depend on its version.
  const own = lineage.filter((each) => !isNative(each) && each !== EventEmitter);
  if (own.length === 0) return [sourceOf(type)];
  const sources = own.map(sourceOf);
  // An app that is compiled for ES5 has its methods outside its classes. So may a library, where a tracer replaces them.
  if (sources[0]!.startsWith('class') || !Reflect.getMetadataKeys(type).length) return sources;
  const wrapped = decorationsOf(type.prototype).map(({ original }) => sourceOf(original));
  return [...sources, ...own.flatMap(addedMembersOf), ...wrapped];
}

function codeOfProvider(wrapper: InstanceWrapper): string[] {
  const { metatype, inject } = wrapper;
  if (metatype && !inject) return [codeOf(metatype)];
  return [metatype ? codeOf(metatype) : '', ...codeOfValue(wrapper.instance)];
}

/** What a factory has made or `useValue` gives: a function, an instance of a class, or an object of functions. */
function codeOfValue(value: unknown): string[] {
  // A proxy, such as those of nestjs-cls, may throw when it is read outside a request.
  if (typeof value === 'function') return types.isProxy(value) ? [] : [codeOf(value)];
  if (typeof value !== 'object' || value === null) return [];
  const [type, parent] = lineageOf(Object.getPrototypeOf(value));
  if (parent) return [codeOf(type!)];
  if (types.isProxy(value)) return [];
  return Object.entries(Object.getOwnPropertyDescriptors(value)).flatMap(([name, { value: member }]) =>
    typeof member === 'function' ? `${name}:${codeOf(member)}` : [],
  );
}

function codeOfToken(token: unknown): string {
  return typeof token === 'function' ? codeOf(token) : stableName(String(token));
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
