import { afterAll, beforeAll, describe } from '@jest/globals';
import { withSharedRedis } from '../support/fleet.js';
import { startSingle } from '../support/topologies.js';
import { withDatabase } from '../transactions/database.js';
import { RESET } from '../transactions/stack.js';
import { connectMikroOrm } from '../transactions/stacks/mikro-orm.js';
import { connectPrisma } from '../transactions/stacks/prisma.js';
import { CASES } from './cases.js';
import { ON_MARIADB, ON_POSTGRES, styleOf } from './libraries.js';
import { withMariaDb } from './mariadb.js';
import { runCase, type Library } from './world.js';

const scenario = withSharedRedis(startSingle, { concurrent: false });

function follows(libraries: typeof ON_POSTGRES, database: { url(): string }): void {
  describe.each(Object.entries(libraries))('a transaction of %s', (_name, connect) => {
    let library: Library;
    beforeAll(async () => void (library = await connect(database.url())));
    afterAll(() => library.close());
    for (const [name, run] of Object.entries(CASES)) {
      scenario(name, (fleet) => runCase(run, library, fleet.topology.address, fleet.namespace));
    }
  });
}

describe('on PostgreSQL,', () => {
  const orms = {
    'MikroORM, on its own copy of pg': styleOf(connectMikroOrm, 'transactional', false),
    'Prisma, which no provider holds': styleOf(connectPrisma, 'subclass', false),
    'a provided Prisma': styleOf(connectPrisma, 'subclass', true),
  };
  follows({ ...ON_POSTGRES, ...orms }, withDatabase(RESET));
});

describe('on MariaDB,', () => follows(ON_MARIADB, withMariaDb()));
