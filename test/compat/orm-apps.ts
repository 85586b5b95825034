/** An app that holds one major of each ORM and driver. */
export interface OrmApp {
  name: string;
  node: 20 | 24;
  nest: 11 | 12;
  packages: Record<string, string>;
  /** The adapters in orms/libraries/ that it runs. */
  libraries: string[];
  /** The services in `examples/` that it compiles, beside the manual's for TypeORM. */
  examples: string[];
  /** Whether the examples are type-checked too. */
  checksTypes: boolean;
}

const LIBRARIES = ['typeorm', 'mikro-orm', 'drizzle', 'knex', 'kysely', 'mongoose', 'pg', 'postgres', 'mysql2'];
const EXAMPLES = ['mikro-orm', 'drizzle'];

/** The oldest and the newest majors that are supported. A version that is not final is pinned. */
export const ORM_APPS: OrmApp[] = [
  {
    name: 'orms-oldest',
    node: 20,
    nest: 11,
    packages: {
      // MikroORM's packages must be of one version.
      '@mikro-orm/core': '6.6.17',
      '@mikro-orm/postgresql': '6.6.17',
      '@prisma/adapter-pg': '6',
      '@prisma/client': '6',
      'drizzle-orm': '0.45',
      ioredis: '5',
      knex: '2',
      kysely: '0.27',
      mongoose: '8',
      // TypeORM refuses 3.0.0.
      mysql2: '3.0.1',
      pg: '8.11.0',
      postgres: '3',
      sequelize: '6',
      typeorm: '0.3',
    },
    libraries: [...LIBRARIES, 'prisma6', 'sequelize6'],
    examples: [...EXAMPLES, 'prisma6'],
    checksTypes: false,
  },
  {
    name: 'orms-newest',
    node: 24,
    nest: 12,
    packages: {
      // It brings the core of its own version.
      '@mikro-orm/postgresql': '7',
      '@nestjs/mongoose': '12',
      '@prisma/orm-postgres': '8',
      '@sequelize/core': '7.0.0-alpha.48',
      '@sequelize/postgres': '7.0.0-alpha.48',
      'drizzle-orm': '1.0.0-rc.6',
      ioredis: '6',
      knex: '3',
      kysely: '0.29',
      mongoose: '9',
      mysql2: '3',
      pg: '8',
      postgres: '4',
      typeorm: '1',
    },
    libraries: [...LIBRARIES, 'prisma8', 'sequelize7'],
    // Mongoose's is only type-checked, since it needs a server.
    examples: [...EXAMPLES, 'prisma8', 'mongoose'],
    checksTypes: true,
  },
];

/** The app's package.json before the library is added. */
export function manifestOf({ node, nest, packages }: OrmApp): object {
  return {
    private: true,
    type: 'module',
    allowScripts: { node: true },
    dependencies: {
      ...Object.fromEntries(['common', 'core', 'platform-express'].map((name) => [`@nestjs/${name}`, `${nest}`])),
      '@types/node': `${node}`,
      node: `${node}`,
      'reflect-metadata': '0.2',
      rxjs: '7',
      ...packages,
    },
  };
}
