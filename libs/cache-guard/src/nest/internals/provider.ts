import type { Type } from '@nestjs/common';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { hasPrivateState, sourceOf } from '../../values/classes/class-source.js';
import { chainOf, classOf } from '../../values/encode/kind.js';
import type { Patches } from './patches.js';
import { codeOf, codeOfProviders, mentionsContext } from './provider-code.js';
import { injectRequest } from './request-injection.js';

/** The instance of a transient provider that Nest has built for one consumer. */
export interface Consumed {
  readonly instance: object;
  /** The consumer, and the transient providers that lie between it and the instance. */
  readonly consumers: readonly InstanceWrapper[];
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

  /** Makes `requestOf` work for the instances that Nest builds from now on. */
  async trackRequests(request: InstanceWrapper, patches: Patches): Promise<void> {
    if (this.wrapper && this.perRequest) await injectRequest(this.wrapper, this.requestProperty, request, patches);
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
    const lineage = chainOf(this.type.prototype).flatMap((link) => classOf(link) ?? []);
    if (lineage.map(sourceOf).some(hasPrivateState)) return false;
    const request = this.requestOf(instance);
    return Reflect.ownKeys(instance).every((key) => {
      const value: unknown = Object.getOwnPropertyDescriptor(instance, key)!.value;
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
