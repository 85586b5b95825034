import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import pg from 'pg';
import { Child } from '../../tools/child.js';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { startSingle, type Topology } from '../support/topologies.js';
import { until } from '../support/until.js';
import type { TracedApi } from './traced-main.js';

let postgres: PostgresServer;
let redis: Topology;
beforeAll(async () => {
  [postgres, redis] = await Promise.all([PostgresServer.start(), startSingle()]);
  const sql = new pg.Client(postgres.url);
  await sql.connect();
  await sql.query(`
    CREATE TABLE note (id int PRIMARY KEY, tenant text);
    INSERT INTO note VALUES (1, 'north'), (2, 'south');
    CREATE SCHEMA archive;
    CREATE TABLE archive.note AS SELECT 3 AS id, 'north' AS tenant`);
  await sql.end();
}, 90_000);
afterAll(() => Promise.all([postgres.stop(), redis.stop()]));

describe.each(['OpenTelemetry', 'Sentry'] as const)(
  'two processes with %s, pino, nestjs-cls and two ORMs',
  (tracer) => {
    const apps: Child<TracedApi>[] = [];
    let ports: number[];
    beforeAll(async () => {
      const program = new URL('../../build/test/context/traced-main.js', import.meta.url);
      apps.push(new Child(program), new Child(program));
      ports = await Promise.all(apps.map((app) => app.call('boot', tracer, postgres.url, redis.address, tracer)));
      for (const app of apps) await until(() => app.call('isConnected'), 25_000);
    }, 90_000);
    afterAll(() => Promise.all(apps.map((app) => app.stop())));

    const loads = async () => (await Promise.all(apps.map((app) => app.call('loads')))).reduce((a, b) => a + b);

    /** Each caller asks each process. Gives the answers of the second, and how many loads it all took. */
    async function ask(name: string, callers: Record<string, string>[]) {
      const before = await loads();
      const rounds = [];
      for (const port of ports) {
        const answers = [];
        for (const headers of callers) {
          const response = await fetch(`http://127.0.0.1:${port}/${name}`, { headers });
          const body: any = await response.json();
          answers.push(body.answer ?? body);
        }
        rounds.push(answers);
      }
      expect(rounds[1]).toEqual(rounds[0]);
      return { answers: rounds[1], loads: (await loads()) - before };
    }

    it('share what a job loaded with every user, if it used only ids, loggers, spans and transactions', async () => {
      expect(await apps[0]!.call('inJob', 'catalog')).toBe(2);
      expect(await ask('catalog', [{ 'x-user': 'ann' }, { 'x-user': 'bob' }, {}])).toEqual({
        answers: [2, 2, 2],
        loads: 0,
      });
    });

    it('load once for each user that a transaction reads from nestjs-cls', async () => {
      const callers = ['ann', 'bob', 'ann'].map((user, index) => ({ 'x-user': user, 'x-tenant': `${index}` }));
      expect(await ask('user', callers)).toEqual({ answers: ['ann', 'bob', 'ann'], loads: 2 });
    });

    it('load once for each user whose database a transactional adapter chooses', async () => {
      const callers = ['ann', 'bob', 'ann'].map((user) => ({ 'x-user': user }));
      expect(await ask('database', callers)).toEqual({ answers: ['of ann', 'of bob', 'of ann'], loads: 2 });
    });

    it("agree on the name of the app's own storage", async () => {
      const callers = ['en', 'de', 'en'].map((language, index) => ({ 'x-language': language, 'x-user': `${index}` }));
      expect(await ask('language', callers)).toEqual({ answers: ['en', 'de', 'en'], loads: 2 });
    });

    it("load once for each of MikroORM's schemas and filter parameters", async () => {
      const north = { 'x-tenant': 'north' };
      const callers = [
        north,
        { 'x-tenant': 'south' },
        { ...north, 'x-schema': 'archive' },
        { ...north, 'x-user': 'bob' },
      ];
      expect(await ask('notes', callers)).toEqual({ answers: [[1], [2], [3], [1]], loads: 3 });
    });

    it('have nothing to warn of', async () => {
      const logs = (await Promise.all(apps.map((app) => app.call('logs')))).flat();
      expect(logs.filter(({ msg }) => msg?.endsWith('loads the catalog'))).toHaveLength(1);
      expect(logs.filter(({ level }) => level >= 40)).toEqual([]);
    });
  },
);
