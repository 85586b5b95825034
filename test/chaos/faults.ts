import { setTimeout as sleep } from 'node:timers/promises';
import { Failover } from '../support/failover.js';
import { PAUSES, type Pause } from '../support/pauses.js';
import { now } from '../support/peer.js';
import type { Links } from '../support/proxy.js';
import { command } from '../support/redis-address.js';
import type { Topology } from '../support/topologies.js';
import { ON_CLUSTER } from './cluster-faults.js';
import { outageMs, type Inflict } from './inflict.js';

function onLinks(kind: 'cut' | 'silence' | 'delay', links: Links): Inflict {
  return async ({ instances, random }) => {
    const { number, proxy } = random.pick(instances.members);
    if (kind === 'delay') proxy.delay(20 + random.below(200), links, { repliesOnly: random.below(2) === 0 });
    else proxy[kind](links);
    await sleep(outageMs(random));
    proxy.heal();
    return { cutsOff: number };
  };
}

function restartRedis(empty: boolean): Inflict {
  return async ({ topology, random }) => {
    const server = topology.servers[0]!;
    await server.kill();
    await sleep(outageMs(random));
    await server.restart({ empty });
    return { cutsOff: 'all', losesEntries: empty };
  };
}

const failOver: Inflict = async ({ topology, random }) => {
  const primary = random.pick(await topology.primaries());
  const failover = await Failover.prepare(topology, primary);
  await failover.stallReplica();
  await sleep(outageMs(random));
  await primary.kill();
  await failover.promoteReplica();
  const end = now();
  await failover.rejoin();
  return { cutsOff: 'all', losesWrites: true, end };
};

const killInstance: Inflict = async ({ instances, random }) => {
  await instances.kill(random.pick(instances.members));
  await instances.add();
  return {};
};

function pauseRedis(pause: Pause): Inflict {
  return async ({ topology, random }) => {
    const ms = 300 + random.below(700);
    await Promise.all((await topology.primaries()).map((primary) => pause(primary, ms)));
    return { cutsOff: 'all' };
  };
}

/** Often for longer than a lease lasts, and than a change may take to reach every instance. */
const freezeInstance: Inflict = async ({ instances, random }) => {
  const { number, child } = random.pick(instances.members);
  child.freeze();
  await sleep(2000 + random.below(2500));
  child.thaw();
  return { cutsOff: number, freezes: true };
};

const evictKeys: Inflict = async ({ topology, random }) => {
  for (const primary of await topology.primaries()) {
    const keys = (await command<string[]>(primary, 'KEYS', '*')).sort();
    const records = keys.filter((key) => key.includes('{ns}'));
    const victims = [...random.shuffled(keys).slice(0, 20), ...random.shuffled(records).slice(0, 1)];
    for (const key of victims) await command(primary, 'DEL', key);
  }
  return { losesEntries: true };
};

const ON_LINKS: Record<string, Inflict> = {
  'cut links': onLinks('cut', 'all'),
  'cut subscriber': onLinks('cut', 'subscribers'),
  'silent links': onLinks('silence', 'all'),
  'silent subscriber': onLinks('silence', 'subscribers'),
  'silent commands': onLinks('silence', 'commands'),
  'slow subscriber': onLinks('delay', 'subscribers'),
  'slow commands': onLinks('delay', 'commands'),
};

const ANYWHERE: Record<string, Inflict> = {
  ...ON_LINKS,
  'killed instance': killInstance,
  'frozen instance': freezeInstance,
  'stopped Redis': pauseRedis(PAUSES.SIGSTOP),
  'paused clients': pauseRedis(PAUSES['CLIENT PAUSE']),
  'evicted keys': evictKeys,
  'flushed scripts': async ({ topology }) => (await topology.onPrimaries('SCRIPT', 'FLUSH'), {}),
};

/** The faults that may strike in the middle of any other. */
export const LINK_FAULTS = Object.keys(ON_LINKS);

/** The faults that a topology can suffer, by name. */
export function faultsOf(topology: Topology): Record<string, Inflict> {
  const replicated = { ...ANYWHERE, 'failover to a lagging replica': failOver };
  if (topology.sentinels.length > 0) return replicated;
  if (topology.servers.length > 1) return { ...replicated, ...ON_CLUSTER };
  return { ...ANYWHERE, 'restart with data': restartRedis(false), 'restart empty': restartRedis(true) };
}
