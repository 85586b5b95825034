import { from, isObservable } from 'rxjs';
import type { LoadContext } from '../../core/model/request.js';
import type { CacheGuardError } from '../../support/errors.js';
import type { Call } from '../decorators/decoration.js';
import type { DecoratedMethod } from '../discovery/decorated-method.js';
import { misuse } from '../misuse.js';
import { collect, Emissions, observe, untilAborted } from './observables.js';

const NOT_ASYNC =
  'the cache returns a Promise, and this method does not return one. Make it async, or declare its return ' +
  'type as Observable and import that class without `import type`';

/** Calls the undecorated method, and checks that a provider's returns a Promise or a declared Observable. */
export class Invoker {
  /** Set once the method has returned neither. Later calls throw at once, so no caller takes a Promise for `true`. */
  private isSynchronous = false;

  constructor(private readonly decorated: DecoratedMethod) {
    const { role, returns } = decorated.info;
    if (role === 'provider' && (returns === 'value' || returns === 'stream')) throw this.notAsync();
  }

  /** Calls the method, and returns its result. */
  call(instance: object, args: readonly unknown[]): unknown {
    const { decoration, info } = this.decorated;
    const result = decoration.original.apply(instance, args as unknown[]);
    // Nest awaits whatever a handler returns.
    if (info.role !== 'provider' || isThenable(result)) return result;
    if (info.returns === 'observable' && isObservable(result)) return result;
    this.isSynchronous = true;
    throw this.notAsync();
  }

  /** The value to store: what the method resolves to, or what its Observable emits. */
  async load(instance: object, args: readonly unknown[], context?: LoadContext): Promise<unknown> {
    const { role, returns } = this.decorated.info;
    const result = await this.call(instance, args);
    const isEmitter = isObservable(result) && (role !== 'provider' || returns === 'observable');
    if (!isEmitter) return result;
    return collect(context ? untilAborted(result, context.signal) : result);
  }

  /** Adapts a call that resolves to a stored value to the method's return type: a Promise or an Observable. */
  shaped(call: Call): Call {
    const { role, returns } = this.decorated.info;
    if (returns === 'observable') return (args) => observe(() => call(args));
    if (role !== 'provider') return (args) => replayed(call(args));
    if (returns === 'promise') return call;
    return (args) => {
      if (this.isSynchronous) throw this.notAsync();
      return call(args);
    };
  }

  private notAsync(): CacheGuardError {
    return misuse(this.decorated.where, NOT_ASYNC);
  }
}

/** Whether `await` would wait for it. */
export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}

/** Nest subscribes to an Observable that a handler's Promise resolves to. */
function replayed(result: unknown): unknown {
  return isThenable(result)
    ? result.then((stored) => (stored instanceof Emissions ? from(stored.values) : stored))
    : result;
}
