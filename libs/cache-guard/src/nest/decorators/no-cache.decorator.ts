import { SetMetadata } from '@nestjs/common';

/** The key of the metadata that `@NoCache` sets. */
export const NO_CACHE = Symbol('NoCache');

/** Exempts a route, or a whole controller, from `CacheGuardInterceptor` and from a `@Cacheable` on a class. */
export function NoCache(): MethodDecorator & ClassDecorator {
  return SetMetadata(NO_CACHE, true);
}
