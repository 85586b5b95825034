import * as common from '@nestjs/common';
import * as core from '@nestjs/core';
import { Test } from '@nestjs/testing';
import * as library from 'nestjs-cache-guard';
import * as rxjs from 'rxjs';
import { Cache } from '../../libs/cache-guard/src/core/cache.js';
import { COMPILERS } from '../classes/compilers.js';
import type { Fleet } from '../support/fleet.js';
import { untilConnected } from '../support/instance.js';
import { redisOption } from '../support/redis-address.js';

/** What the releases of one test share, as they would a database. `hook` runs in each load. */
export class World {
  loads = 0;
  hook: () => unknown = () => undefined;

  async load<T>(value: T): Promise<T> {
    this.loads++;
    await this.hook();
    return value;
  }
}

export interface Deployment {
  options?: library.CacheGuardModuleOptions;
  compiler?: string;
  /** What the source sees as `env`. */
  env?: object;
}

/**
 * Compiles a release and starts an instance of it. The source sees the exports of Nest and of the library, `world` and
 * `env`. It exports `app`, which is a module's metadata, and provides the class under test as `'it'`.
 */
export async function deploy(fleet: Fleet, world: World, source: string, deployment: Deployment = {}) {
  const { options, compiler = 'tsc for ES2023', env = {} } = deployment;
  const globals = { ...common, ...core, ...library, map: rxjs.map, world, env };
  const names = Object.keys(globals).filter((name) => name !== 'default' && /^\w+$/.test(name));
  const exports: { app?: common.ModuleMetadata } = {};
  new Function('exports', 'globals', `const { ${names} } = globals; ${COMPILERS[compiler]!(source)}`)(exports, globals);

  const { namespace } = fleet;
  const redis = redisOption(fleet.topology.address);
  const root = library.CacheGuardModule.forRoot({ namespace, redis, redisTimeout: '5s', ...options });
  const logs: string[] = [];
  const module = await Test.createTestingModule({
    ...exports.app,
    imports: [root, ...(exports.app!.imports ?? [])],
  }).compile();
  Object.assign(module.get(Cache).log, { sink: { log() {}, warn: (line: string) => logs.push(line) } });
  const app = module.createNestApplication({ forceCloseConnections: true });
  fleet.atEnd(() => app.close());
  await app.listen(0, '127.0.0.1');
  const cache = app.get(library.CacheGuardService);
  await untilConnected(cache);

  /** A load answers before it stores, so this waits for both. */
  const stored = async <T>(pending: Promise<T>): Promise<T> => {
    const result = await pending;
    await module.get(Cache)['store'].drain();
    return result;
  };
  const provider = (token = 'it') => app.resolve(token);
  return {
    app,
    cache,
    logs,
    stored,
    provider,
    call: async (method = 'find', ...args: unknown[]) => stored<any>((await provider())[method](...args)),
    get: async (path: string) => stored(fetch(`${await app.getUrl()}${path}`).then((response) => response.json())),
  };
}
