/* Each library's usual way to make a `Find`, so that the SQL under test is its own. */
import * as mikro from '@mikro-orm/postgresql';
import * as drizzle from 'drizzle-orm';
import { drizzle as drizzleOn } from 'drizzle-orm/node-postgres';
import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import { Kysely, PostgresDialect } from 'kysely';
import { jsonArrayFrom, jsonObjectFrom } from 'kysely/helpers/postgres';
import pg from 'pg';
import { DataTypes, Sequelize } from 'sequelize';
import { DataSource, EntitySchema } from 'typeorm';
import { prismaClient } from '../../support/prisma.js';
import type { App, Find, Relation, Table, With } from './apps.js';

export interface Library {
  find(find: Find): Promise<unknown>;
  close(): Promise<unknown>;
}

type Tables = App['tables'];

const mapValues = <T>(object: Record<string, T>, map: (value: T, key: string) => unknown): any =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value, key)]));

/** All of a table's columns, with its keys. */
function columnsOf({ columns, relations }: Table): Table['columns'] {
  const keys = Object.values(relations).flatMap(({ by, isMany }) => (isMany ? [] : [[by, 'int']]));
  return { id: 'int', ...columns, ...Object.fromEntries(keys) };
}

/** The name of a relation to many, as seen from the other side. */
const inverseOf = (tables: Tables, { table, by }: Relation) =>
  Object.entries(tables[table]!.relations).find(([, other]) => other.by === by)![0];

const pageOf = ({ order, page = 1 }: Find, limit = 'limit', offset = 'offset') =>
  order ? { [limit]: 10, [offset]: 10 * (page - 1) } : {};

const nested = (relations: With, wrap: (inner: object) => unknown): object =>
  mapValues(relations, (inner) => (Object.keys(inner).length === 0 ? true : wrap(nested(inner, wrap))));

async function typeOrm(url: string, tables: Tables): Promise<Library> {
  const entities = Object.entries(tables).map(([name, table]) => {
    const columns = mapValues(columnsOf(table), (type, column) => ({ type, primary: column === 'id' }));
    const relations = mapValues(table.relations, (it) =>
      it.isMany
        ? { type: 'one-to-many', target: it.table, inverseSide: inverseOf(tables, it) }
        : { type: 'many-to-one', target: it.table, joinColumn: { name: it.by } },
    );
    return new EntitySchema<any>({ name, columns, relations });
  });
  const source = await new DataSource({ type: 'postgres', url, entities }).initialize();
  return {
    find(find) {
      const { table, where, order } = find;
      const options: any = {
        where,
        relations: nested(find.with ?? {}, (it) => it),
        order: order && { [order]: 'DESC' },
      };
      const repository = source.getRepository(table);
      return find.isCount
        ? repository.count(options)
        : repository.find({ ...options, ...pageOf(find, 'take', 'skip') });
    },
    close: () => source.destroy(),
  };
}

async function prisma(url: string, tables: Tables): Promise<Library> {
  // Prisma wants both sides of every relation.
  const links = Object.entries(tables).flatMap(([child, { relations }]) =>
    Object.entries(relations).flatMap(([name, { table: parent, by, isMany }]) => {
      if (isMany) return [];
      const relationName = `${child}_${by}`;
      const relation = `@relation("${relationName}"`;
      return [
        {
          on: child,
          name,
          type: parent,
          relationName,
          line: `${parent} ${relation}, fields: [${by}], references: [id])`,
        },
        { on: parent, name: child, type: child, relationName, line: `${child}[] ${relation})` },
      ];
    }),
  );
  const models = mapValues(tables, (table, model) => ({
    dbName: null,
    fields: [
      ...Object.entries(columnsOf(table)).map(([name, sqlType]) => {
        const type = sqlType === 'int' ? 'Int' : 'String';
        return { name, type, kind: 'scalar', line: name === 'id' ? 'Int @id' : type };
      }),
      ...links.filter(({ on }) => on === model).map((link) => ({ ...link, kind: 'object' })),
    ],
  }));
  const schema = Object.entries<any>(models).map(
    ([model, { fields }]) => `model ${model} {\n${fields.map(({ name, line }: any) => `${name} ${line}\n`).join('')}}`,
  );
  const client = prismaClient(url, schema.join('\n'), models);
  return {
    find(find) {
      const { table, where, order } = find;
      if (find.isCount) return client[table].count({ where });
      const include = nested(find.with ?? {}, (it) => ({ include: it }));
      return client[table].findMany({
        where,
        include,
        orderBy: order && { [order]: 'desc' },
        ...pageOf(find, 'take', 'skip'),
      });
    },
    close: () => client.$disconnect(),
  };
}

async function drizzleOrm(url: string, tables: Tables): Promise<Library> {
  const models = mapValues(tables, (table, name) =>
    pgTable(
      name,
      mapValues(columnsOf(table), (type) => (type === 'int' ? integer() : text())),
    ),
  );
  const relations = Object.entries(tables).map(([name, table]) => [
    `${name}Relations`,
    drizzle.relations(models[name], ({ one, many }) =>
      mapValues(table.relations, ({ table, by, isMany }) =>
        isMany
          ? many(models[table])
          : one(models[table], { fields: [models[name][by]], references: [models[table].id] }),
      ),
    ),
  ]);
  const db: any = drizzleOn(url, { schema: { ...models, ...Object.fromEntries(relations) } });
  return {
    find(find) {
      const model = models[find.table];
      const where = drizzle.and(
        ...Object.entries(find.where ?? {}).map(([name, value]) => drizzle.eq(model[name], value)),
      );
      if (find.isCount) return db.$count(model, where);
      const orderBy = find.order && drizzle.desc(model[find.order]);
      return db.query[find.table].findMany({
        where,
        orderBy,
        with: nested(find.with ?? {}, (it) => ({ with: it })),
        ...pageOf(find),
      });
    },
    close: () => db.$client.end(),
  };
}

async function mikroOrm(url: string, tables: Tables): Promise<Library> {
  const entities = Object.entries(tables).map(([name, table]) => {
    const relations = mapValues(table.relations, (it) =>
      it.isMany
        ? { kind: '1:m', entity: it.table, mappedBy: inverseOf(tables, it) }
        : { kind: 'm:1', entity: it.table, fieldName: it.by },
    );
    const columns = mapValues(table.columns, (type) => ({ type: type === 'int' ? 'number' : 'string' }));
    return new mikro.EntitySchema<any>({
      name,
      properties: { id: { type: 'number', primary: true }, ...columns, ...relations },
    });
  });
  const orm = await mikro.MikroORM.init({ clientUrl: url, entities });
  const pathsOf = (relations: With): string[] =>
    Object.entries(relations).flatMap(([name, inner]) => [name, ...pathsOf(inner).map((path) => `${name}.${path}`)]);
  return {
    async find(find) {
      const em: any = orm.em.fork();
      const where = Object.fromEntries(
        Object.entries(find.where ?? {}).map(([key, it]) => [key.replace('_id', ''), it]),
      );
      if (find.isCount) return em.count(find.table, where);
      const orderBy = find.order && { [find.order]: 'desc' };
      return em.find(find.table, where, { populate: pathsOf(find.with ?? {}), orderBy, ...pageOf(find) });
    },
    close: () => orm.close(),
  };
}

async function sequelize(url: string, tables: Tables): Promise<Library> {
  const db = new Sequelize(url, { logging: false, define: { timestamps: false, freezeTableName: true } });
  const typeOf = (type: string) => (type === 'int' ? DataTypes.INTEGER : DataTypes.TEXT);
  const models = mapValues(tables, ({ columns }, name) => db.define(name, mapValues(columns, typeOf)));
  for (const [name, { relations }] of Object.entries(tables))
    for (const [as, { table, by, isMany }] of Object.entries(relations))
      models[name][isMany ? 'hasMany' : 'belongsTo'](models[table], { as, foreignKey: by });
  const included = (relations: With): object[] =>
    Object.entries(relations).map(([association, inner]) => ({ association, include: included(inner) }));
  return {
    find(find) {
      const { table, where, order } = find;
      if (find.isCount) return models[table].count({ where });
      return models[table].findAll({
        where,
        include: included(find.with ?? {}),
        order: order && [[order, 'DESC']],
        ...pageOf(find),
      });
    },
    close: () => db.close(),
  };
}

async function kysely(url: string, tables: Tables): Promise<Library> {
  const db = new Kysely<any>({ dialect: new PostgresDialect({ pool: new pg.Pool({ connectionString: url }) }) });
  const selected = (from: any, name: string, relations: With): any =>
    from
      .selectFrom(name)
      .selectAll(name)
      .select((outer: any) =>
        Object.entries(relations).map(([as, inner]) => {
          const { table, by, isMany } = tables[name]!.relations[as]!;
          const rows = selected(outer, table, inner).whereRef(
            `${table}.${isMany ? by : 'id'}`,
            '=',
            `${name}.${isMany ? 'id' : by}`,
          );
          return (isMany ? jsonArrayFrom(rows) : jsonObjectFrom(rows)).as(as);
        }),
      );
  return {
    find({ table, where = {}, order, page = 1, isCount, with: relations = {} }) {
      const all = isCount ? db.selectFrom(table).select(db.fn.countAll().as('count')) : selected(db, table, relations);
      const found = all.where((it: any) => it.and(where));
      return (
        order
          ? found
              .orderBy(order, 'desc')
              .limit(10)
              .offset(10 * (page - 1))
          : found
      ).execute();
    },
    close: () => db.destroy(),
  };
}

export const LIBRARIES = {
  TypeORM: typeOrm,
  Prisma: prisma,
  Drizzle: drizzleOrm,
  MikroORM: mikroOrm,
  Sequelize: sequelize,
  Kysely: kysely,
};
