import { bloomSettings, type BloomFilterOptions } from '../../bloom/bloom-filter.js';
import { messageOf } from '../../support/errors.js';
import { misuse } from '../misuse.js';
import type { DecoratedMethod } from './decorated-method.js';
import { decorate, type DecoratorOf, type MethodHandler } from './decoration.js';

/** The options of `@BloomSource`. */
export type BloomSourceOptions = Omit<BloomFilterOptions, 'source'>;

type Ids = ReturnType<BloomFilterOptions['source']>;

/** Creates a Bloom filter at start-up, from the provider method that yields every existing id. */
export function BloomSource<Method extends BloomFilterOptions['source']>(
  name: string,
  options: BloomSourceOptions,
): DecoratorOf<object, Method> {
  return decorate('BloomSource', options, (method: DecoratedMethod) => prepare(method, name));
}

/** The filter exists at once, but its source is read only when the providers are ready. */
function prepare({ app, provider, decoration, where }: DecoratedMethod, name: string): MethodHandler {
  const options = decoration.options as BloomSourceOptions;
  const { cache, startup } = app;
  if (provider.perRequest) throw misuse(where, 'its class is request-scoped. Move it to a singleton provider');
  try {
    bloomSettings(name, { ...options, source: () => [] });
  } catch (error) {
    // eslint-disable-next-line no-restricted-syntax -- the error is the library's own
    throw Object.assign(error as Error, { message: `${where}: ${messageOf(error)}` });
  }

  return {
    bind: (instance) => (args) => decoration.original.apply(instance, args),
    start(instance) {
      if (startup.filters.has(name)) {
        const cure = 'Give each filter its own name, and provide its class in one module only';
        throw misuse(where, `there is another source for the filter "${name}". ${cure}`);
      }
      const source = (): Ids => startup.ready.then(() => decoration.original.call(instance) as Ids);
      const built = cache.filters.create(name, { ...options, source }).catch((error: unknown) => {
        cache.log.warn(`${where} failed, so every id passes until a later build succeeds: ${messageOf(error)}`);
      });
      startup.filters.set(name, built);
    },
  };
}
