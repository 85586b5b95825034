import type { CacheGuardApp } from './app.js';
import type { Call, Decoration } from '../decorators/decoration.js';
import type { MethodInfo } from '../internals/method-info.js';
import type { Provider } from '../internals/provider.js';

/** One decoration on one provider of one app. */
export interface DecoratedMethod {
  readonly app: CacheGuardApp;
  readonly provider: Provider;
  readonly decoration: Decoration;
  readonly info: MethodInfo;
  /** `Class.method`. */
  readonly name: string;
  /** `@Decorator on Class.method`, for messages. */
  readonly where: string;
}

/** A site whose options have been checked. */
export interface MethodHandler {
  /** What the method does on one of the provider's instances. */
  bind(instance: object): Call;
  /** Runs once at start-up, for a provider that has a lasting instance. */
  start?(instance: object): void;
}
