import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { startInstance, type Answer } from './instance.js';
import { connect, DATABASE_URL, MARIADB_URL } from './library.js';

const COLUMNS = 'id int PRIMARY KEY, name text, price int, weight decimal(6, 2)';

/** One library on two instances, with its database. */
export type World = Awaited<ReturnType<Awaited<ReturnType<typeof prepare>>['open']>>;

/** Creates the tables and the second instance's process, which all libraries use in turn. */
export async function prepare() {
  const peer = fork(new URL('./peer.js', import.meta.url));
  const peerEnded = once(peer, 'exit').then(() => assert.fail('The second instance has ended.'));
  peerEnded.catch(() => {});
  const postgres = new pg.Pool({ connectionString: DATABASE_URL });
  const mariaDb = mysql.createPool(MARIADB_URL);
  await postgres.query(`CREATE TABLE products (${COLUMNS}, added timestamptz)`);
  await mariaDb.query(`CREATE TABLE products (${COLUMNS}, added datetime)`);
  let lastId = 0;

  async function open(name: string) {
    peer.send(name);
    const [[there], library] = await Promise.all([Promise.race([once(peer, 'message'), peerEnded]), connect(name)]);
    const instance = await startInstance(name, library);
    const urls = { here: instance.url, there };
    const sql = async (text: string): Promise<any> =>
      library.onMariaDb ? (await mariaDb.query(text))[0] : (await postgres.query(text)).rows;

    /** Another caller's GET, on this instance or on the second. */
    async function get(where: keyof typeof urls, path: string, headers = {}): Promise<Answer> {
      const response = await fetch(`${urls[where]}/${path}`, { headers });
      assert.equal(response.status, 200);
      return response.json() as Promise<Answer>;
    }

    return {
      ...instance,
      library,
      sql,
      get,
      /** Adds a product at the price of 10, and returns its id. */
      async insert(): Promise<number> {
        const id = ++lastId;
        await sql(`INSERT INTO products VALUES (${id}, 'lamp', 10, 1.25, '2020-02-03 04:05:06')`);
        return id;
      },
      /** The price that another caller gets on each instance. */
      async prices(id: number): Promise<unknown[]> {
        return [await get('here', `read/${id}`), await get('there', `read/${id}`)].map(
          ({ value }) => value.json?.price,
        );
      },
      close: async () => void (await instance.close(), await library.close()),
    };
  }

  return { open, close: () => Promise.all([peer.connected && peer.disconnect(), postgres.end(), mariaDb.end()]) };
}
