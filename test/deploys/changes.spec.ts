import { describe, expect } from '@jest/globals';
import { withSharedRedis } from '../support/fleet.js';
import { startSingle } from '../support/topologies.js';
import { COMPILERS } from '../classes/compilers.js';
import { deploy, World } from './release.js';

const scenario = withSharedRedis(startSingle);

/** A cached method that gives what `shape` does. `more` is the rest of its class, and `app` the rest of its module. */
const users = (shape: string, more = '', providers = '', app = '') => `
  @Injectable() class Users { ${more} @Cacheable() async find() { return world.load(${shape}) } }
  export const app = { providers: [{ provide: 'it', useClass: Users }, ${providers}], ${app} };`;
const mapper = (v: string, scope = '') => `@Injectable(${scope}) class Mapper { map() { return '${v}' } }`;
const injecting = (providers: string, app = '') =>
  users('this.mapper.map()', `constructor(@Inject('mapper') private mapper: any) {}`, providers, app);

/** Each is a release whose `find` gives `v`. */
const CHANGES: Record<string, (v: string) => string> = {
  'the method': (v) => users(`'${v}'`),
  'another method of its class': (v) => users('this.shape()', `shape() { return '${v}' }`),
  'a base class': (v) =>
    `class Base { shape() { return '${v}' } }` + users('this.shape()').replace('Users {', 'Users extends Base {'),
  'a provider that it injects': (v) =>
    mapper(v) + users('this.mapper.map()', 'constructor(private mapper: Mapper) {}', 'Mapper'),
  'a provider in a property': (v) => mapper(v) + users('this.mapper.map()', '@Inject(Mapper) mapper: any;', 'Mapper'),
  'a provider two steps away, in a module that another exports': (v) => `${mapper(v)}
    @Module({ providers: [{ provide: 'deep', useClass: Mapper }], exports: ['deep'] }) class Deep {}
    @Module({ imports: [Deep], exports: [Deep] }) class Between {}
    @Injectable() class Near { @Inject('deep') deep: any; map() { return this.deep.map() } }
    ${injecting(`{ provide: 'mapper', useClass: Near }`, 'imports: [Between]')}`,
  'a provider of a global module': (v) => `${mapper(v)}
    @Global() @Module({ providers: [{ provide: 'mapper', useClass: Mapper }], exports: ['mapper'] }) class Common {}
    @Injectable() class Users { @Inject('mapper') mapper: any; @Cacheable() async find() { return world.load(this.mapper.map()) } }
    @Module({ providers: [{ provide: 'it', useClass: Users }] }) class Feature {}
    export const app = { imports: [Feature, Common] };`,
  'a provider behind an alias': (v) => mapper(v) + injecting(`Mapper, { provide: 'mapper', useExisting: Mapper }`),
  'a factory': (v) => injecting(`{ provide: 'mapper', useFactory: () => ((text) => ({ map: () => text }))('${v}') }`),
  'the class that a factory builds': (v) =>
    mapper(v) + injecting(`{ provide: 'mapper', useFactory: async () => new Mapper() }`),
  'what a factory injects': (v) => `${mapper(v)}
    ${injecting(`Mapper, { provide: 'mapper', useFactory: (m) => ({ map: () => m.map() }), inject: [{ token: Mapper, optional: true }] }`)}`,
  'the functions of a value': (v) => injecting(`{ provide: 'mapper', useValue: { map: () => '${v}' } }`),
  'which of two tokens it injects': (v) =>
    users(
      'this.text',
      `@Inject('${v}') text: any;`,
      `{ provide: 'v1', useValue: 'v1' }, { provide: 'v2', useValue: 'v2' }`,
    ),
  'a provider in a cycle': (v) => `
    @Injectable() class Mapper { constructor(@Inject(forwardRef(() => 'it')) users: any) {} map() { return '${v}' } }
    ${users('this.mapper.map()', `constructor(@Inject(forwardRef(() => 'mapper')) private mapper: any) {}`, `{ provide: 'mapper', useClass: Mapper }`)}`,
  'a property of a request-scoped provider': (v) => `${mapper(v)}
    @Injectable({ scope: Scope.REQUEST }) class Near { @Inject(Mapper) deep: any; map() { return this.deep.map() } }
    ${injecting(`Mapper, { provide: 'mapper', useClass: Near }`).replace('@Cacheable()', `@Cacheable({ scope: 'public' })`)}`,
  'its options': (v) => users('env.v').replace('@Cacheable()', `@Cacheable({ tags: () => ['${v}'] })`),
  'its name, under the same key': (v) => `
    @Injectable() class Users${v} { @Cacheable({ key: 'user' }) async find() { return world.load(env.v) } }
    export const app = { providers: [{ provide: 'it', useClass: Users${v} }] };`,
  'a mixin, whose name is random': (v) => `
    class Users { @Cacheable({ key: 'user' }) async find() { return world.load('${v}') } }
    export const app = { providers: [{ provide: 'it', useClass: mixin(Users) }] };`,
  'a batch': (v) => `
    @Injectable() class Users {
      @CacheableMany() async many(ids: number[]) { return world.load(new Map(ids.map((id) => [id, '${v}']))) }
      async find() { return (await this.many([1, 2])).get(2) }
    }
    export const app = { providers: [{ provide: 'it', useClass: Users }] };`,
};

const route = (decorators: string, shape: string, parameters = '') => `
  @Controller() class Users { @Get() ${decorators} find(${parameters}) { return world.load([${shape}]) } }
  export const app = { controllers: [Users] };`;
const INTERCEPTED = '@UseInterceptors(CacheGuardInterceptor)';

const ROUTES: Record<string, (v: string) => string> = {
  'a route': (v) => route('@Cacheable()', `'${v}'`),
  'a route of a cached class': (v) => route('', `'${v}'`).replace('@Controller()', '@Controller() @Cacheable()'),
  'a route behind the interceptor': (v) => route(INTERCEPTED, `'${v}'`),
  'a parameter of such a route': (v) => route(INTERCEPTED, 'text', `@Query('${v}') text: string`),
  'a decorator of such a route, whose key is random': (v) =>
    'const Shape = Reflector.createDecorator();' + route(`${INTERCEPTED} @Shape('${v}')`, 'env.v'),
  'an interceptor inside the cache': (v) => `${mapper(v)}
    @Injectable() class Shape { @Inject(Mapper) mapper: any; intercept(_, next) { return next.handle().pipe(map(() => [this.mapper.map()])) } }
    ${route('@UseInterceptors(CacheGuardInterceptor, Shape)', '').replace('controllers:', 'providers: [Mapper], controllers:')}`,
};

describe('an entry is a miss after a change to, and stays warm without one in', () => {
  for (const [name, release] of Object.entries({ ...CHANGES, ...ROUTES })) {
    scenario(name, async (fleet) => {
      const world = new World();
      const seen = [];
      for (const v of ['v1', 'v1', 'v2', 'v2']) {
        const instance = await deploy(fleet, world, release(v), { env: { v } });
        const [value] = name in ROUTES ? await instance.get('/?v1=v1&v2=v2') : [await instance.call()];
        seen.push(`${value} after ${world.loads}`);
      }
      expect(seen).toEqual(['v1 after 1', 'v1 after 1', 'v2 after 2', 'v2 after 2']);
    });
  }

  for (const compiler of Object.keys(COMPILERS).filter((name) => name.includes('ES5'))) {
    scenario(`a method built by ${compiler}`, async (fleet) => {
      const world = new World();
      const seen = [];
      for (const v of ['v1', 'v1', 'v2'])
        seen.push(await (await deploy(fleet, world, users(`'${v}'`), { compiler })).call());
      expect([seen, world.loads]).toEqual([['v1', 'v1', 'v2'], 2]);
    });
  }
});

describe('an entry stays warm', () => {
  const SAME: Record<string, (v: string) => string> = {
    'a provider that it does not inject changes': (v) => mapper(v) + users('1', '', 'Mapper'),
    'the providers are listed in another order': (v) =>
      mapper('') +
      injecting(`Mapper, { provide: 'mapper', useExisting: Mapper }`).replace(
        '}], ',
        v === 'v1' ? '}], ' : '}].reverse(), ',
      ),
    'its name looks minified, and the app has a mixin': () =>
      users('1', '', 'mixin(class {})').replaceAll('Users', 'U'),
    'a setting differs': (v) =>
      users('1', `@Inject('url') url: any;`, `{ provide: 'url', useValue: { host: '${v}' } }`),
    'a configurable module has a random token': () => `
      const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder().build();
      @Module({ exports: [MODULE_OPTIONS_TOKEN] }) class Settings extends ConfigurableModuleClass {}
      ${users('1', '@Inject(MODULE_OPTIONS_TOKEN) settings: any;', '', 'imports: [Settings.register({})]')}`,
  };
  for (const [name, release] of Object.entries(SAME)) {
    scenario(`if ${name}`, async (fleet) => {
      const world = new World();
      for (const v of ['v1', 'v2']) await (await deploy(fleet, world, release(v))).call();
      expect(world.loads).toBe(1);
    });
  }

  scenario('if it injects a proxy that throws outside a request', async (fleet) => {
    const world = new World();
    const source = `@env.InjectableProxy() class Caller {}
      ${users('1', '@Inject(Caller) caller: any;', '', `imports: [env.ClsModule.forRoot(), env.ClsModule.forFeatureAsync({ useClass: Caller, type: 'function', strict: true })]`)}`;
    const env = await import('nestjs-cls');
    for (let instance = 0; instance < 2; instance++) await (await deploy(fleet, world, source, { env })).call();
    expect(world.loads).toBe(1);
  });

  scenario('if the cache itself is set up otherwise', async (fleet) => {
    const world = new World();
    const source = users('1', 'constructor(cache: CacheGuardService) {}');
    await (await deploy(fleet, world, source)).call();
    await (await deploy(fleet, world, source, { options: { explain: true, defaults: { concurrency: 2 } } })).call();
    expect(world.loads).toBe(1);
  });

  scenario('under a version, until that is raised', async (fleet) => {
    const world = new World();
    const call = async (v: string, version: number) =>
      (await deploy(fleet, world, users(`'${v}'`), { options: { version } })).call();
    expect([await call('v1', 1), await call('v2', 1), await call('v2', 2)]).toEqual(['v1', 'v1', 'v2']);
  });
});
