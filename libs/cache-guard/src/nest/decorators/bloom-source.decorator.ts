import type { BloomFilterOptions } from '../../bloom/bloom-filter.js';
import { decorate } from './decoration.js';
import type { DecoratorOf } from './method-types.js';

/** The options of `@BloomSource`. */
export type BloomSourceOptions = Omit<BloomFilterOptions, 'source'>;

/** Creates a Bloom filter at start-up, from the provider method that yields every existing id. */
export function BloomSource<Method extends BloomFilterOptions['source']>(
  name: string,
  options: BloomSourceOptions,
): DecoratorOf<object, Method> {
  return decorate('BloomSource', { name, options });
}
