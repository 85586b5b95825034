import type { Call, Decoration } from '../decorators/decoration.js';
import type { MethodInfo } from '../internals/method-info.js';
import type { Provider } from '../internals/provider.js';
import type { CacheGuardApp } from './app.js';

/** A method with one of this library's decorators, on one provider of one app. */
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

/** The behaviour of a decorated method, created once its options have been validated. */
export interface MethodHandler {
  /** Returns the function that runs in place of the method on one instance. */
  bind(instance: object): Call;
  /** Runs once at start-up, for a provider that has an instance then, which a request-scoped one does not. */
  start?(instance: object): void;
}
