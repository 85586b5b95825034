import type { Type } from '@nestjs/common';
import { REQUEST, type ModulesContainer } from '@nestjs/core';
import { STATIC_CONTEXT } from '@nestjs/core/injector/constants.js';
import { Injector } from '@nestjs/core/injector/injector.js';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { lineageOf, ownValue, sourceOf } from '../../support/objects.js';
import { hasPrivateState } from '../../values/classes/class-source.js';
import { stableName } from '../../values/classes/schema.js';
import { digest } from '../../values/digest.js';
import { decorationsOf } from '../decorators/decoration.js';
import type { Patches } from './patches.js';
import { probeNest } from './probe.js';
import { codeOf, codeOfProviders, mentionsContext } from './provider-code.js';

const BUILD_ID_LENGTH = 8;

/** Nest's record of a transient provider's instances, by the ids of their consumers and then by context. */
type TransientMap = Map<string, WeakMap<object, { instance?: object }>>;

/** The instance of a transient provider that Nest has built for one consumer. */
interface Consumed {
  readonly instance: object;
  /** The consumer, and the transient providers that lie between it and the instance. */
  readonly consumers: readonly InstanceWrapper[];
}

/** The providers of one app. */
export class Providers {
  /** Those not loaded lazily, which every instance of the app lists in the same order. */
  private readonly eager: InstanceWrapper[];
  private readonly byWrapper = new Map<InstanceWrapper, Provider>();
  /** Each list is valid until another module is loaded. */
  private readonly byType = new Map<Type, { modules: number; providers: Provider[] }>();
  private readonly injections: Promise<void>[] = [];
  private readonly unregistered = new Map<Type, Provider>();
  /** For the instances of transient providers. */
  private readonly byInstance = new WeakMap<object, Provider>();
  private singletons: Set<unknown> | undefined;

  constructor(
    private readonly modules: ModulesContainer,
    private readonly patches: Patches,
  ) {
    this.eager = this.wrappers();
    probeNest(this.eager);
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
    return owners.flatMap((wrapper) => this.providersOf(wrapper));
  }

  /** What the app's singleton providers have built or were given, whatever it is. */
  values(): unknown[] {
    return this.wrappers().map((wrapper) => wrapper.instance);
  }

  /** The singletons that their token and module tell from every other, with those two as text. */
  named(): [instance: object, name: string][] {
    const byName = new Map<string, unknown>();
    for (const wrapper of this.eager) {
      const name = `${tokenName(wrapper)}@${wrapper.host?.name}`;
      byName.set(name, byName.has(name) ? undefined : wrapper.instance);
    }
    return [...byName].flatMap(([name, instance]) =>
      Object(instance) === instance ? [[instance as object, name]] : [],
    );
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
      theOnly(candidates.filter((provider) => provider.isTransient && provider.instances().length === 0)) ??
      theOnly(candidates.filter((provider) => provider.perRequest));
    if (owner && this.canTellApart(owner, instance)) return owner;
    if (!this.unregistered.has(type)) this.unregistered.set(type, new Provider(type));
    return this.unregistered.get(type)!;
  }

  /** The providers that build instances of a class. */
  ofType(type: Type): Provider[] {
    let known = this.byType.get(type);
    if (known?.modules !== this.modules.size) {
      const wrappers = this.wrappers().filter(({ metatype }) => metatype === type);
      known = { modules: this.modules.size, providers: wrappers.flatMap((wrapper) => this.providersOf(wrapper)) };
      this.byType.set(type, known);
    }
    return known.providers;
  }

  /** A digest of an enhancer's class, with all that it injects if Nest builds it. */
  codeOfEnhancer(type: Type): string {
    const wrapper = this.eager.find(({ metatype }) => metatype === type);
    return wrapper ? codeOfProviders([wrapper]) : codeOf(type);
  }

  /** A transient instance whose consumer is not known may share entries only if it cannot differ from the others. */
  private canTellApart(owner: Provider, instance: object): boolean {
    if (!owner.isTransient || owner.instances().length > 0) return true;
    return owner.isStateless(instance, (this.singletons ??= new Set(this.values())));
  }

  private wrappers(): InstanceWrapper[] {
    return [...this.modules.values()]
      .flatMap((module) => [module.controllers, module.providers, module.injectables, module.middlewares])
      .flatMap((collection) => [...collection.values()])
      .filter((wrapper) => !wrapper.isAlias);
  }

  /** The provider, and if it is transient, one more for each consumer's instance. */
  private providersOf(wrapper: InstanceWrapper): Provider[] {
    const provider = this.providerOf(wrapper);
    const own = this.consumedOf(provider, wrapper).map((consumed) => {
      const { instance, consumers } = consumed;
      const label = [provider.label, ...consumers.map((consumer) => this.labelOf(consumer))].join('<');
      if (!this.byInstance.has(instance))
        this.byInstance.set(instance, new Provider(provider.type, label, wrapper, consumed));
      return this.byInstance.get(instance)!;
    });
    return [provider, ...own];
  }

  /** An instance that is not found here has no known consumer, so a change in Nest cannot make two share their keys. */
  private consumedOf({ isTransient, perRequest }: Provider, wrapper: InstanceWrapper): Consumed[] {
    const { transientMap } = wrapper as unknown as { transientMap?: TransientMap };
    if (!isTransient || perRequest || !(transientMap instanceof Map)) return [];
    const byId = new Map(this.wrappers().map((other) => [other.id, other]));
    const built = new Set(wrapper.getStaticTransientInstances().map((host) => host?.instance));
    return [...transientMap].flatMap(([ids, byContext]) => {
      const instance = byContext.get(STATIC_CONTEXT)?.instance;
      const consumers = ids.split(':').map((id) => byId.get(id)!);
      return instance && built.has(instance) && consumers.every(Boolean)
        ? { instance, consumers: consumers.reverse() }
        : [];
    });
  }

  private providerOf(wrapper: InstanceWrapper): Provider {
    let provider = this.byWrapper.get(wrapper);
    if (provider === undefined) {
      const type = typeOf(wrapper)!;
      provider = new Provider(type, this.labelOf(wrapper), wrapper);
      // A property that cannot be resolved is Nest's to report, when it builds an instance.
      const request = this.eager.find(({ token }) => token === REQUEST)!;
      this.injections.push(provider.trackRequests(request, this.patches).catch(() => {}));
      this.byWrapper.set(wrapper, provider);
    }
    return provider;
  }

  /** The class's name, followed by its token, module and position as far as needed to make it unique. */
  private labelOf(wrapper: InstanceWrapper): string {
    const token = tokenName(wrapper);
    const type = typeOf(wrapper);
    let label = !type || token === type.name ? token : `${type.name}(${token})`;
    if (type && isMinified(type)) label += `~${this.buildId(type)}`;
    const isEager = this.eager.includes(wrapper);
    const sameToken = (isEager ? this.eager : this.wrappers()).filter((other) => tokenName(other) === token);
    if (isEager && sameToken.length === 1) return label;
    const place = sameToken.filter(({ host }) => host?.name === wrapper.host?.name).indexOf(wrapper);
    return `${label}@${wrapper.host?.name}${place === 0 ? '' : `#${place}`}`;
  }

  /** A minifier hands the same names out anew in each build, also to the variables that a class refers to. */
  private buildId(type: Type): string {
    const classes = [type, ...this.classes()].map((each) => [stableName(each.name), codeOf(each)]);
    return digest(JSON.stringify(classes)).slice(0, BUILD_ID_LENGTH);
  }
}

/** Only a large bundle has names of three letters, and people use those too. */
function isMinified(type: Type): boolean {
  return type.name.length <= (sourceOf(type).includes('\n') ? 2 : 3);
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

/**
 * One registration of a class with decorated methods: a provider, a controller or an enhancer. Each consumer may
 * configure its own instance of a transient provider, so that instance counts as a provider by itself.
 */
export class Provider {
  /** Whether Nest builds an instance for each request. */
  readonly perRequest: boolean;
  private readonly requestProperty = Symbol('request');
  private digest: string | undefined;

  constructor(
    readonly type: Type,
    /** The prefix of its default keys: unique in the app, and the same in every process. Undefined if unregistered. */
    readonly label?: string,
    private readonly wrapper?: InstanceWrapper,
    private readonly consumed?: Consumed,
  ) {
    this.perRequest = wrapper !== undefined && !wrapper.isDependencyTreeStatic();
  }

  get isTransient(): boolean {
    return this.wrapper?.isTransient ?? false;
  }

  /** Whether its code, or that of what it injects, is seen to read the async context. */
  get mentionsContext(): boolean {
    return this.wrapper !== undefined && mentionsContext(this.wrapper);
  }

  /** A digest of its code, with that of all that it injects, and of the consumers that configure it. */
  get code(): string {
    const { wrapper, consumed, type } = this;
    return (this.digest ??= wrapper ? codeOfProviders([wrapper, ...(consumed?.consumers ?? [])]) : codeOf(type));
  }

  /**
   * Has Nest inject `REQUEST` into the instances that it builds from now on, for `requestOf`. A decorator could not do
   * this without making the class request-scoped in every app.
   */
  async trackRequests(request: InstanceWrapper, patches: Patches): Promise<void> {
    const { wrapper, requestProperty } = this;
    if (!wrapper?.host || !this.perRequest) return;
    // Nest 11 lists a class's injected properties only when it has no list, so they must be listed before ours is.
    if (!wrapper.getPropertiesMetadata()) await new Injector().resolveProperties(wrapper, wrapper.host);
    patches.apply(() => {
      wrapper.addPropertiesMetadata(requestProperty, request);
      return () => {
        const properties = wrapper.getPropertiesMetadata();
        const index = properties.findIndex(({ key }) => key === requestProperty);
        if (index !== -1) properties.splice(index, 1);
      };
    });
  }

  /** Whether the instance is known to be one of this provider's. */
  owns(instance: object): boolean {
    if (this.perRequest) return this.requestOf(instance) !== undefined;
    return this.instances().some((own) => own === instance || isBehindProxy(own, instance));
  }

  /** The instances that live as long as the app. */
  instances(): object[] {
    if (this.consumed) return [this.consumed.instance];
    return this.wrapper === undefined || this.perRequest || this.isTransient ? [] : [this.wrapper.instance];
  }

  /** Whether the instance holds nothing but its request and these singletons, so that nobody has configured it. */
  isStateless(instance: object, singletons: ReadonlySet<unknown>): boolean {
    if (lineageOf(this.type.prototype).map(sourceOf).some(hasPrivateState)) return false;
    const request = this.requestOf(instance);
    return Reflect.ownKeys(instance).every((key) => {
      const value = ownValue(instance, key);
      return typeof value === 'object' && (value === request || singletons.has(value));
    });
  }

  /** What Nest provided as `REQUEST` when it built the instance. */
  requestOf(instance: object): unknown {
    return Reflect.get(instance, this.requestProperty);
  }
}

/** Whether one is a proxy of the other, as tracing makes, and not a clone, which may hold another tenant's state. */
function isBehindProxy(own: object, other: object): boolean {
  const probe = Symbol('probe');
  Reflect.defineProperty(own, probe, { configurable: true });
  const isShared = Object.hasOwn(other, probe);
  Reflect.deleteProperty(own, probe);
  return isShared;
}
