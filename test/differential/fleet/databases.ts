import { createConnection } from 'mysql2/promise';
import pg from 'pg';
import { FIGURES, WORLD } from './app/world.js';

/** The URL of a database on each server. */
export type Urls = Record<'postgres' | 'mariadb', string>;

const SET_UP = [
  'CREATE TABLE figures (name VARCHAR(40) PRIMARY KEY, value INT NOT NULL)',
  'CREATE TABLE items (id INT PRIMARY KEY, name TEXT NOT NULL, sold INT NOT NULL)',
  `INSERT INTO figures VALUES ${FIGURES.map((name, index) => `('${name}', ${index})`)}`,
  `INSERT INTO items VALUES ${WORLD.ids.map((id) => `(${id}, 'item ${id}', 0)`)}`,
];

let created = 0;

async function connect(urls: Urls) {
  const postgres = new pg.Client(urls.postgres);
  const [mariadb] = await Promise.all([createConnection(urls.mariadb), postgres.connect()]);
  return {
    query: async (text: string): Promise<Record<string, object[]>> => {
      const [{ rows }, [others]] = await Promise.all([postgres.query(text), mariadb.query(text)]);
      return { PostgreSQL: rows, MariaDB: others as object[] };
    },
    close: () => Promise.all([postgres.end(), mariadb.end()]),
  };
}

/** The two databases of one side, as a program outside the app reaches them. */
export class Databases {
  private constructor(
    readonly urls: Urls,
    private readonly connections: Awaited<ReturnType<typeof connect>>,
  ) {}

  /** Makes a new database on each server, with the rows that the warehouse starts from. */
  static async create(servers: Urls): Promise<Databases> {
    const name = `warehouse_${++created}`;
    const admin = await connect(servers);
    await admin.query(`CREATE DATABASE ${name}`).finally(admin.close);
    const urls = { postgres: new URL(name, servers.postgres).href, mariadb: new URL(name, servers.mariadb).href };
    const databases = new Databases(urls, await connect(urls));
    for (const statement of SET_UP) await databases.run(statement);
    return databases;
  }

  /** Runs a statement on both. */
  async run(statement: string): Promise<void> {
    await this.connections.query(statement);
  }

  /** Every row of both, as a line of text. */
  async dump(): Promise<string[]> {
    const lines = [];
    for (const table of ['figures', 'items']) {
      for (const [server, rows] of Object.entries(await this.connections.query(`SELECT * FROM ${table}`)))
        lines.push(...rows.map((row) => `${server} ${table} ${JSON.stringify(row)}`));
    }
    return lines;
  }

  async close(): Promise<void> {
    await this.connections.close();
  }
}
