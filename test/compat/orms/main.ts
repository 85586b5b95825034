// Runs inside an app of ORMs, on the libraries that are named in the arguments.
import { after, test } from 'node:test';
import { CASES, ENTITY_CASES, MIKRO_ORM_CASES, UNCACHED_CASES } from './cases.js';
import { GUIDES, runGuide } from './guides.js';
import { runTracking } from './tracking.js';
import { prepare } from './world.js';

const worlds = await prepare();
after(() => worlds.close());

for (const name of process.argv.slice(2)) {
  test(name, { timeout: 120_000 }, async (context) => {
    const world = await worlds.open(name);
    const cases = {
      ...CASES,
      ...(world.library.save && ENTITY_CASES),
      ...(world.library.plain && UNCACHED_CASES),
      ...(name === 'mikro-orm' && MIKRO_ORM_CASES),
    };
    for (const [title, check] of Object.entries(cases)) {
      await context.test(`${name}: ${title}`, async () => check(world, await world.insert()));
    }
    const pair = [await world.insert(), await world.insert()] as const;
    const ids: number[] = [];
    while (ids.length < 30) ids.push(await world.insert());
    await world.close();

    if (name !== 'mongoose') await context.test(`${name}: loads are tracked`, () => runTracking(name, ids));
    if (name === 'prisma6') await context.test(`${name}: also with no provider`, () => runTracking(name, ids, {}));

    const guide = GUIDES[name];
    if (guide) await context.test(`${name}: the guide's example works`, () => runGuide(guide, ...pair));
  });
}
