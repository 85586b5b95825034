import { beforeAll, describe } from '@jest/globals';
import * as presentLibrary from 'nestjs-cache-guard';
import { withSharedRedis } from '../support/fleet.js';
import type { Topology } from '../support/topologies.js';
import { entries } from './entries.js';
import { invalidations } from './invalidations.js';
import { letterCase } from './letter-case.js';
import { libraryValues } from './library-values.js';
import { nestedEntries } from './nested-entries.js';
import { newFeatures } from './new-features.js';
import { protection } from './protection.js';
import { importRelease, RELEASES, type Library } from './releases.js';
import { routes } from './routes.js';
import { Side } from './side.js';

const BUILD_TIMEOUT_MS = 120_000;

/** Runs each release beside the present code on one Redis, as in a rolling deploy or a rollback. */
export function describeReleases(topology: string, start: () => Promise<Topology>): void {
  describe.each(RELEASES)(`release $version on ${topology}`, (release) => {
    let library: Library;
    beforeAll(async () => void (library = await importRelease(release)), BUILD_TIMEOUT_MS);
    const scenario = withSharedRedis(start);
    const old = new Side(release.version, () => library);
    const present = new Side('the present code', () => presentLibrary);

    for (const [from, to] of [[old, present] as const, [present, old] as const]) {
      describe(`from ${from.name} to ${to.name}`, () => {
        describe('entries', () => entries(scenario, from, to));
        describe('invalidations', () => invalidations(scenario, from, to));
        describe('protection', () => protection(scenario, from, to));
      });
    }
    if (release.version === '0.1.0') {
      describe('values of libraries', () => libraryValues(scenario, old, present));
      describe('new features', () => newFeatures(scenario, old, present));
    }
    describe('letter case', () => letterCase(scenario, old, present));
    if (release.version !== '0.1.0') describe('routes', () => routes(scenario, old, present));
    describe('nested entries', () => nestedEntries(scenario, old, present));
  });
}
