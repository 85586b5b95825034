import type { Type } from '@nestjs/common';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Patches } from './patches.js';
import { injectRequest } from './request-injection.js';

/** One registration of a class with decorated methods: a provider, a controller or an enhancer. */
export class Provider {
  /** Whether Nest builds an instance for each request. */
  readonly perRequest: boolean;
  private readonly requestProperty = Symbol('request');

  constructor(
    readonly type: Type,
    /** The prefix of its default keys: unique in the app, and the same in every process. Undefined if unregistered. */
    readonly label?: string,
    private readonly wrapper?: InstanceWrapper,
  ) {
    this.perRequest = wrapper?.isDependencyTreeStatic() === false;
  }

  get isTransient(): boolean {
    return this.wrapper?.isTransient ?? false;
  }

  /** Makes `requestOf` work for the instances that Nest builds from now on. */
  async trackRequests(request: InstanceWrapper, patches: Patches): Promise<void> {
    if (this.wrapper && this.perRequest) await injectRequest(this.wrapper, this.requestProperty, request, patches);
  }

  /** Whether the instance is known to be one of this provider's. */
  owns(instance: object): boolean {
    if (this.perRequest) return this.requestOf(instance) !== undefined;
    const instances = this.instances();
    return instances.includes(instance) || (!this.isTransient && instances.some((own) => isBehindProxy(own, instance)));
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

/** Whether one is a proxy of the other, as tracing makes, and not a clone, which may hold another tenant's state. */
function isBehindProxy(own: object, other: object): boolean {
  const probe = Symbol('probe');
  Reflect.defineProperty(own, probe, { configurable: true });
  const isShared = Object.hasOwn(other, probe);
  Reflect.deleteProperty(own, probe);
  return isShared;
}
