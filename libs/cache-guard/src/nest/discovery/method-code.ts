import { metadataOf, stableName, textOf } from '../../values/classes/traits.js';
import { digest } from '../../values/digest.js';
import type { Providers } from '../internals/providers.js';
import { CACHE_INTERCEPTOR, interceptorsOf } from '../internals/route-metadata.js';
import type { DecoratedMethod } from './decorated-method.js';

const DIGEST_LENGTH = 12;
/** These have no bearing on what is stored, and are often tuned for each machine. */
const TUNING = ['memory', 'concurrency', 'queue', 'rateLimit', 'breaker', 'timeout', 'maxWait', 'verify'];

type Method = Pick<DecoratedMethod, 'app' | 'provider' | 'info'>;

/**
 * The digest of a cached method's code, which its entries are stored with. `settings` is what else shapes them.
 * Undefined under a `version`, with which the app itself says when its entries are out of date.
 */
export function digestOf({ app, provider, info }: Method, settings: object): string | undefined {
  if (app.version !== undefined) return undefined;
  // The defaults that decide what is stored, and for how long.
  const { ttl, logicalTtl, notFoundTtl, tags, unless, scope } = app.defaults;
  // Entries from before tracking was turned on do not depend on their rows.
  const track = app.cache.tracking.isOn ? (app.defaults.track ?? true) : undefined;
  const options = Object.entries({ ttl, logicalTtl, notFoundTtl, tags, unless, scope, track, ...settings })
    .filter(([name, value]) => value !== undefined && !TUNING.includes(name))
    .map(([name, value]) => `${name}:${textOf(value)}`);
  // With its label, or two classes that swap their names, and so their keys, would accept each other's entries.
  const place = [provider.label ?? '', String(info.name), info.overridden ? info.type.name : ''].map(stableName);
  return digest(JSON.stringify([place, provider.code, options.sort()])).slice(0, DIGEST_LENGTH);
}

/** The same for a route that the interceptor caches. Its result has passed the pipes and the inner interceptors. */
export function digestOfIntercepted(route: Method, providers: Providers): string | undefined {
  const { app, info } = route;
  const interceptors = interceptorsOf(app.config, info);
  const inner = interceptors.slice(interceptors.findIndex((type) => CACHE_INTERCEPTOR in type) + 1);
  return digestOf(route, {
    params: info.params,
    interceptors: inner.map((type) => providers.codeOfEnhancer(type)),
    decorators: [...metadataOf(info.type), ...metadataOf(info.method)],
  });
}
