import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { mutants } from './property/mutants.js';
import { LIBRARY, QUICK, Trial } from './property/trial.js';

let server: PostgresServer;

beforeAll(async () => void (server = await PostgresServer.start()));
afterAll(() => server.stop());

describe('over random schemas, statements and changes', () => {
  // One seed for each type of key.
  it.each([0, 1, 2, 3, 4, 5, 6, 7, 8, 9])('a result that changed has lost a tag: seed %i', async (seed) => {
    const trial = await Trial.start(server, seed);
    try {
      for (let round = 0; round < QUICK.rounds; round++)
        expect(await trial.faultOf(LIBRARY, await trial.round(QUICK))).toBeUndefined();
      expect(trial.counts.altered).toBeGreaterThan(200);
    } finally {
      await trial.close();
    }
  });

  // `npm run property:tracking -- --mutants` tries them all.
  it('a rule that is too narrow is found out', async () => {
    const mutant = (await mutants()).get('WHERE decides nothing')!;
    const trial = await Trial.start(server, 0);
    try {
      expect(await trial.faultOf(mutant, await trial.round(QUICK))).toContain('A result outlived a change.');
    } finally {
      await trial.close();
    }
  });
});
