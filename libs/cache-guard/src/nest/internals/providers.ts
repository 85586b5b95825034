import type { Type } from '@nestjs/common';
import { REQUEST, type ModulesContainer } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { decorationsOf } from '../decorators/decoration.js';
import type { Patches } from './patches.js';
import { Provider } from './provider.js';

/** The providers of one app. */
export class Providers {
  /** Those not loaded lazily, which every instance of the app lists in the same order. */
  private readonly eager: InstanceWrapper[];
  private readonly byWrapper = new Map<InstanceWrapper, Provider>();
  /** Each list is valid until another module is loaded. */
  private readonly byType = new Map<Type, { modules: number; providers: Provider[] }>();
  private readonly injections: Promise<void>[] = [];
  private readonly unregistered = new Map<Type, Provider>();

  constructor(
    private readonly modules: ModulesContainer,
    private readonly patches: Patches,
  ) {
    this.eager = this.wrappers();
  }

  /** The classes that Nest will build. */
  classes(): Type[] {
    return this.eager.filter(isClass).map((wrapper) => wrapper.metatype as Type);
  }

  /** The classes of all that the app provides, whoever builds it. */
  types(): Type[] {
    return this.wrappers()
      .map(typeOf)
      .filter((type) => typeof type === 'function');
  }

  /** The providers with decorated methods. An instance that is provided twice belongs to the provider that built it. */
  decorated(): Provider[] {
    const wrappers = this.wrappers().filter((wrapper) => decorationsOf(typeOf(wrapper)?.prototype).length > 0);
    const owners = wrappers.filter(isClass);
    for (const wrapper of wrappers) {
      if (!owners.some(({ instance }) => instance === wrapper.instance)) owners.push(wrapper);
    }
    return owners.map((wrapper) => this.providerOf(wrapper));
  }

  /** What the app's singleton providers have built or were given, whatever it is. */
  values(): unknown[] {
    return this.wrappers().map((wrapper) => wrapper.instance);
  }

  /** Resolves when the request-scoped providers found so far will be given their requests. */
  async settled(): Promise<void> {
    await Promise.all(this.injections);
  }

  /** The provider of an instance that Nest has built. */
  of(instance: object): Provider {
    const type = instance.constructor as Type;
    const candidates = this.ofType(type);
    // Nest keeps no list of the instances that it builds after start-up, and not all of them have a request.
    const owner =
      candidates.find((provider) => provider.owns(instance)) ??
      theOnly(candidates.filter((provider) => provider.isTransient)) ??
      theOnly(candidates.filter((provider) => provider.perRequest));
    if (owner) return owner;
    if (!this.unregistered.has(type)) this.unregistered.set(type, new Provider(type));
    return this.unregistered.get(type)!;
  }

  /** The providers that build instances of a class. */
  ofType(type: Type): Provider[] {
    let known = this.byType.get(type);
    if (known?.modules !== this.modules.size) {
      const wrappers = this.wrappers().filter(({ metatype }) => metatype === type);
      known = { modules: this.modules.size, providers: wrappers.map((wrapper) => this.providerOf(wrapper)) };
      this.byType.set(type, known);
    }
    return known.providers;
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
      provider = new Provider(type, this.labelOf(wrapper, type), wrapper);
      // A property that cannot be resolved is Nest's to report, when it builds an instance.
      const request = this.eager.find(({ token }) => token === REQUEST)!;
      this.injections.push(provider.trackRequests(request, this.patches).catch(() => {}));
      this.byWrapper.set(wrapper, provider);
    }
    return provider;
  }

  /** The class's name, followed by its token, module and position as far as needed to make it unique. */
  private labelOf(wrapper: InstanceWrapper, type: Type): string {
    const token = tokenName(wrapper);
    const label = token === type.name ? token : `${type.name}(${token})`;
    const isEager = this.eager.includes(wrapper);
    const sameToken = (isEager ? this.eager : this.wrappers()).filter((other) => tokenName(other) === token);
    if (isEager && sameToken.length === 1) return label;
    const place = sameToken.filter(({ host }) => host?.name === wrapper.host?.name).indexOf(wrapper);
    return `${label}@${wrapper.host?.name}${place === 0 ? '' : `#${place}`}`;
  }
}

function theOnly<T>(items: T[]): T | undefined {
  return items.length === 1 ? items[0] : undefined;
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
