import { expect } from '@jest/globals';
import { withSharedRedis } from '../support/fleet.js';
import { startSingle } from '../support/topologies.js';
import { deploy, World } from './release.js';

const scenario = withSharedRedis(startSingle);

const REPOSITORY = `
  @Injectable({ scope: Scope.TRANSIENT }) class Repository {
    table = '';
    @Cacheable() async find() { return world.load(this.table) }
  }
  @Injectable({ scope: Scope.TRANSIENT }) class Between {
    constructor(private repository: Repository) {}
    set table(name: string) { this.repository.table = name }
    find() { return this.repository.find() }
  }`;

function consumers(tables: string[], injected = 'Repository', scope = '') {
  const classes = tables.map(
    (table, index) => `
      @Injectable(${scope}) class Consumer${index} {
        constructor(private repository: ${injected}) { repository.table = '${table}' }
        find() { return this.repository.find() }
      }`,
  );
  const providers = tables.map((_, index) => `{ provide: 'consumer ${index}', useClass: Consumer${index} }`);
  return `${REPOSITORY} ${classes.join('')} export const app = { providers: [Repository, Between, ${providers}] };`;
}

async function readBoth({ provider, stored }: Awaited<ReturnType<typeof deploy>>) {
  return [await stored((await provider('consumer 0')).find()), await stored((await provider('consumer 1')).find())];
}

for (const injected of ['Repository', 'Between']) {
  scenario(`each consumer of a transient ${injected} has its own entries, on every instance`, async (fleet) => {
    const world = new World();
    for (let instance = 0; instance < 2; instance++) {
      expect(await readBoth(await deploy(fleet, world, consumers(['cats', 'dogs'], injected)))).toEqual([
        'cats',
        'dogs',
      ]);
    }
    expect(world.loads).toBe(2);
  });
}

scenario("a change to a consumer ends its instance's entries alone", async (fleet) => {
  const world = new World();
  await readBoth(await deploy(fleet, world, consumers(['cats', 'dogs'])));
  expect(await readBoth(await deploy(fleet, world, consumers(['cats', 'birds'])))).toEqual(['cats', 'birds']);
  expect(world.loads).toBe(3);
});

scenario('an instance with state and no lasting consumer is not cached, and the log says so once', async (fleet) => {
  const instance = await deploy(
    fleet,
    new World(),
    consumers(['cats', 'dogs'], 'Repository', '{ scope: Scope.REQUEST }'),
  );
  expect(await readBoth(instance)).toEqual(['cats', 'dogs']);
  expect(instance.logs).toEqual([expect.stringMatching(/Repository.find is not cached.*transient/)]);
});
