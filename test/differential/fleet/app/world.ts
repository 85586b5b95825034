/** The database drivers, each of which has rows of its own. */
export const DRIVERS = ['pg', 'postgres', 'mysql2'] as const;
/** One of them. */
export type Driver = (typeof DRIVERS)[number];

/** The ORMs whose entities are cached: TypeORM on PostgreSQL, and Sequelize on MariaDB. */
export const ORMS = ['typeorm', 'sequelize'] as const;
/** One of them. */
export type Orm = (typeof ORMS)[number];

/** What exists when the warehouse starts. Every tenant has the same users. */
export const WORLD = { tenants: ['north', 'south'], users: ['ann', 'bob', 'cy'], admin: 'ann', ids: [1, 2, 3] };

const each = (prefixes: readonly string[], ends: readonly unknown[]) =>
  prefixes.flatMap((prefix) => ends.map((end) => `${prefix}:${end}`));

/** The names of the rows of `figures`, a table of named numbers. */
export const FIGURES = [
  ...each(each(['orders'], WORLD.tenants), WORLD.users),
  ...each([...each(['price'], WORLD.tenants), ...each(['stock'], DRIVERS), 'margin', 'rate'], WORLD.ids),
];
