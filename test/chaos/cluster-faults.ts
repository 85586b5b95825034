import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../support/peer.js';
import { command } from '../support/redis-address.js';
import { HEAD_SLOT, slotOfEntry, slotOwners } from '../support/shards.js';
import { SlotMove } from '../support/slot-move.js';
import { isInSync, SLOTS } from '../support/topologies.js';
import { until } from '../support/until.js';
import { outageMs, type Inflict } from './inflict.js';
import { keyOf } from './items.js';
import { pickRow } from './rows.js';

const SLOTS_MOVED = 8;
const REJOIN_MS = 40_000;

/** Moves busy slots one after another, a key at a time. */
const reshard: Inflict = async ({ topology, random }) => {
  const slots = new Set(Array.from({ length: SLOTS_MOVED }, () => slotOfEntry(keyOf(pickRow(random)))));
  for (const slot of slots) await (await SlotMove.begin(topology, slot)).finish({ keysAtOnce: 1, everyMs: 50 });
  return { cutsOff: 'all', slots };
};

const moveHead: Inflict = async ({ topology }) => {
  await (await SlotMove.begin(topology, HEAD_SLOT)).finish({ keysAtOnce: 1, everyMs: 200 });
  return { cutsOff: 'all' };
};

/** Kills a primary that does not hold the head. It returns with its data before its replica would take over. */
const killShard: Inflict = async ({ topology, random }) => {
  const ownerOf = await slotOwners(topology);
  const primaries = await topology.primaries();
  const victim = random.pick(primaries.filter((primary) => primary !== ownerOf(HEAD_SLOT)));
  const slots = new Set(Array.from({ length: SLOTS }, (_, slot) => slot).filter((slot) => ownerOf(slot) === victim));
  await victim.kill();
  await sleep(outageMs(random));
  await victim.restart();
  await until(async () => (await command<string>(victim, 'CLUSTER', 'INFO')).includes('cluster_state:ok'), REJOIN_MS);
  const end = now();
  for (const server of topology.servers)
    if (!primaries.includes(server)) await until(() => isInSync(server), REJOIN_MS);
  return { cutsOff: 'all', slots, end };
};

/** The faults that only a Cluster can suffer. */
export const ON_CLUSTER: Record<string, Inflict> = { reshard, 'moved head': moveHead, 'killed shard': killShard };
