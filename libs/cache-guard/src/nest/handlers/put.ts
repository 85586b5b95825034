import { invalidOption, parseOptions } from '../../support/rules.js';
import type { MethodHandler, DecoratedMethod } from '../discovery/decorated-method.js';
import { digestOf } from '../discovery/method-code.js';
import { sendsOwnResponse } from '../internals/extra-params.js';
import { misuse } from '../misuse.js';
import { givenKey } from './cached-method.js';
import { addToFilter, attempt } from './evict.js';
import { Invoker } from './invoker.js';
import { lastOf, onLastValue } from './observables.js';
import { PUT_RULES, type PutOptions } from './options.js';

/** Implements `@CachePut`. */
export function preparePut(decorated: DecoratedMethod): MethodHandler {
  const { app, decoration, info, name, where } = decorated;
  const options = parseOptions<PutOptions>(decoration.options, PUT_RULES, where);
  const { key, addTo } = options;
  if (key === undefined) throw invalidOption(where, 'key', key, 'it is required, to say which entry the result is');
  if (info.role === 'route' && sendsOwnResponse(info)) {
    throw misuse(
      where,
      'with @Res() the route has no result to store. Use @CacheEvict, or @Res({ passthrough: true })',
    );
  }
  const policy = app.cache.policy(onLastValue(options), where, name, PUT_RULES, digestOf(decorated, options));
  const invoker = new Invoker(decorated);

  async function work(instance: object, args: unknown[]): Promise<unknown> {
    const result = await invoker.load(instance, args);
    if (addTo) await addToFilter(decorated, addTo, lastOf(result));
    return result;
  }

  function put(instance: object, args: unknown[]): Promise<unknown> {
    const target = givenKey(key!, args, where);
    const end = app.evictions.add(where, () => attempt(decorated, 'key', () => app.cache.delete(target)));
    return app.cache.put(target, policy, args, () => work(instance, args)).finally(end);
  }

  return { bind: (instance) => invoker.shaped(async (args) => app.units.write(() => put(instance, args))) };
}
