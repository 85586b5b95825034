import type { Type } from '@nestjs/common';
import { REQUEST, type ModulesContainer } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { decorationsOf } from './decoration.js';

/** One registration of a class with decorated methods: a provider, a controller or an enhancer. */
export class Provider {
  /** Whether Nest builds an instance for each request. */
  readonly perRequest: boolean;
  private readonly requestProperty = Symbol('request');

  constructor(
    readonly type: Type,
    /** Tells it from the app's other providers, alike on every instance of the app. Undefined where none is known. */
    readonly label?: string,
    private readonly wrapper?: InstanceWrapper,
    request?: InstanceWrapper,
  ) {
    this.perRequest = wrapper?.isDependencyTreeStatic() === false;
    // Injecting REQUEST by a decorator would make the class request-scoped everywhere.
    if (this.perRequest && request) wrapper?.addPropertiesMetadata(this.requestProperty, request);
  }

  /** The instances that live as long as the app. */
  instances(): object[] {
    if (this.wrapper === undefined || this.perRequest) return [];
    if (!this.wrapper.isTransient) return [this.wrapper.instance];
    return this.wrapper.getStaticTransientInstances().map((host) => host?.instance);
  }

  /** What Nest provided as `REQUEST` when it built the instance. */
  requestOf(instance: object): unknown {
    return Reflect.get(instance, this.requestProperty);
  }
}

/** The providers of one app. */
export class Providers {
  /** Those not loaded lazily, which every instance of the app lists in the same order. */
  private readonly eager: InstanceWrapper[];
  private readonly byWrapper = new Map<InstanceWrapper, Provider>();
  private readonly byType = new Map<Type, Provider[]>();
  private readonly strays = new Map<Type, Provider>();

  constructor(private readonly modules: ModulesContainer) {
    this.eager = this.wrappers();
  }

  /** The classes that Nest will build. */
  classes(): Type[] {
    return this.eager.filter(isClass).map((wrapper) => wrapper.metatype as Type);
  }

  /** Those with decorated methods. An instance that is provided twice belongs to the provider that built it. */
  decorated(): Provider[] {
    const wrappers = this.wrappers().filter((wrapper) => decorationsOf(typeOf(wrapper)?.prototype).length > 0);
    const ordered = [...wrappers.filter(isClass), ...wrappers.filter((wrapper) => !isClass(wrapper))];
    return ordered
      .filter((wrapper) => ordered.find(({ instance }) => instance === wrapper.instance) === wrapper)
      .map((wrapper) => this.providerOf(wrapper));
  }

  /** The provider of an instance that Nest has built. */
  of(instance: object): Provider {
    const type = instance.constructor as Type;
    const owns = (provider: Provider): boolean =>
      provider.perRequest ? provider.requestOf(instance) !== undefined : provider.instances().includes(instance);
    const known = this.byType.get(type)?.find(owns);
    if (known) return known;

    const candidates = this.ofType(type);
    const owner = candidates.find(owns) ?? (candidates.length === 1 ? candidates[0] : undefined);
    if (owner) return owner;
    if (!this.strays.has(type)) this.strays.set(type, new Provider(type));
    return this.strays.get(type)!;
  }

  /** The providers of a class. */
  ofType(type: Type): Provider[] {
    return this.wrappers()
      .filter((wrapper) => typeOf(wrapper) === type)
      .map((wrapper) => this.providerOf(wrapper));
  }

  private wrappers(): InstanceWrapper[] {
    return [...this.modules.values()]
      .flatMap((module) => [module.controllers, module.providers, module.injectables, module.middlewares])
      .flatMap((collection) => [...collection.values()])
      .filter((wrapper) => !wrapper.isAlias);
  }

  private providerOf(wrapper: InstanceWrapper): Provider {
    let provider = this.byWrapper.get(wrapper);
    if (provider === undefined) {
      const type = typeOf(wrapper)!;
      const request = this.eager.find(({ token }) => token === REQUEST);
      provider = new Provider(type, this.labelOf(wrapper, type), wrapper, request);
      this.byWrapper.set(wrapper, provider);
      this.byType.set(type, [...(this.byType.get(type) ?? []), provider]);
    }
    return provider;
  }

  /** The class's name, then as much of its token, its module and its place as it takes to stand alone. */
  private labelOf(wrapper: InstanceWrapper, type: Type): string {
    const token = tokenName(wrapper);
    const label = token === type.name ? token : `${type.name}(${token})`;
    const isEager = this.eager.includes(wrapper);
    const namesakes = (isEager ? this.eager : this.wrappers()).filter((other) => tokenName(other) === token);
    if (isEager && namesakes.length === 1) return label;
    const place = namesakes.filter(({ host }) => host?.name === wrapper.host?.name).indexOf(wrapper);
    return `${label}@${wrapper.host?.name}${place === 0 ? '' : `#${place}`}`;
  }
}

function isClass(wrapper: InstanceWrapper): boolean {
  return typeof wrapper.metatype === 'function' && !wrapper.inject;
}

function typeOf(wrapper: InstanceWrapper): Type | undefined {
  if (isClass(wrapper)) return wrapper.metatype as Type;
  // Not `instance.constructor`, which would trip the traps of a provider that is a proxy.
  return wrapper.instance ? Object.getPrototypeOf(wrapper.instance)?.constructor : undefined;
}

/** Nest adds a random id to the tokens of `APP_GUARD` and its like. */
function tokenName({ token }: InstanceWrapper): string {
  return typeof token === 'function' ? token.name : String(token).replace(/ \(UUID: .*\)$/, '');
}
