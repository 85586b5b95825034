import { describe } from '@jest/globals';
import { withSharedRedis } from '../support/fleet.js';
import type { Topology } from '../support/topologies.js';
import { acrossInstances } from './across-instances.js';
import { batchesAndFilters } from './batches-and-filters.js';
import { compression } from './compression.js';
import { getThenSet, putsBuiltFromEntries } from './get-then-set.js';
import { invalidation } from './invalidation.js';
import { lifetimes } from './lifetimes.js';
import { manyKeys, manyWrites } from './many-keys.js';
import { nestedAcrossInstances } from './nested-across-instances.js';
import { nestedAtScale } from './nested-at-scale.js';
import { nestedEntries } from './nested-entries.js';
import { nestedReads } from './nested-reads.js';
import { observation } from './observation.js';
import { oneLoad } from './one-load.js';
import { onePartition, onePartitionAcrossInstances } from './one-partition.js';
import { races } from './races.js';
import { reads } from './reads.js';
import { refreshes, refreshesAcrossInstances } from './refresh.js';
import { transactions } from './transactions.js';
import { variants } from './variants.js';

/** What the service does on every topology. Without `start` there is no Redis. */
export function describeBehaviour(name: string, start?: () => Promise<Topology>): void {
  describe(name, () => {
    const scenario = withSharedRedis(start);
    describe('reads', () => reads(scenario));
    describe('one load', () => oneLoad(scenario));
    describe('lifetimes', () => lifetimes(scenario));
    describe('invalidation', () => invalidation(scenario));
    describe('an invalidation that races a load', () => races(scenario));
    describe('get, then set', () => getThenSet(scenario));
    describe('a put built from a price', () => putsBuiltFromEntries(scenario));
    describe('partitions', () => variants(scenario));
    describe('one partition', () => onePartition(scenario));
    describe('many keys', () => manyKeys(scenario));
    describe('refresh', () => refreshes(scenario));
    describe('transactions', () => transactions(scenario));
    describe('batches and filters', () => batchesAndFilters(scenario));
    describe('a page built from a price', () => nestedEntries(scenario));
    describe('a page goes with a price', () => nestedReads(scenario));
    describe('a page among many keys', () => nestedAtScale(scenario));
    describe('statistics and events', () => observation(scenario));
    if (start) describe('refresh across instances', () => refreshesAcrossInstances(scenario));
    if (start) describe('many writes', () => manyWrites(scenario));
    if (start) describe('one partition across instances', () => onePartitionAcrossInstances(scenario));
    if (start) describe('compress', () => compression(scenario));
    if (start) describe('across instances', () => acrossInstances(scenario));
    if (start) describe('a page across instances', () => nestedAcrossInstances(scenario));
  });
}
