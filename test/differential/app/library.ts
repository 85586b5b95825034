import { Module, type CallHandler } from '@nestjs/common';
import { importRelease, RELEASES, type Library } from '../../release/releases.js';
import { settings } from './settings.js';

/** Stand-ins that do nothing. `enabled: false` would leave the library's code in the app that it is compared with. */
function noCache(): Library {
  @Module({})
  class NoCacheModule {}

  class NoCacheService {
    get = async () => undefined;
    set = this.get;
    delete = this.get;
    invalidateTags = this.get;
    transaction = (work: () => unknown) => work();
  }

  const providers = [NoCacheService];
  const nothing = () => () => undefined;
  return {
    Cacheable: nothing,
    CacheableMany: nothing,
    CacheEvict: nothing,
    CachePut: nothing,
    CacheGuardInterceptor: class {
      intercept = (_: unknown, next: CallHandler) => next.handle();
    },
    CacheGuardModule: { forRoot: () => ({ module: NoCacheModule, providers, exports: providers }) },
    CacheGuardService: NoCacheService,
  } as unknown as Library;
}

async function load(cache: string): Promise<Library> {
  if (cache === 'none') return noCache();
  if (cache === 'present') return import('nestjs-cache-guard');
  return importRelease(RELEASES.find(({ version }) => version === cache)!);
}

/** What the app would import from the package, in the version that the settings name. */
export const library = await load(settings.cache);

/** The decorators and classes that the app uses. */
export const { Cacheable, CacheableMany, CacheEvict, CachePut, CacheGuardInterceptor, CacheGuardModule } = library;

/** The service, to inject. */
export const CacheGuardService = library.CacheGuardService;
/** Its type. */
export type CacheGuardService = InstanceType<Library['CacheGuardService']>;
