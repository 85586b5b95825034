import { DESCRIBE } from '../../redis/bloom-store.js';
import { Incomplete } from '../../redis/inspection.js';
import { Servers, type ServerMemory } from '../redis/servers.js';
import type { Session } from '../redis/session.js';
import { Census, type Tally } from './census.js';
import type { Invocation } from './command.js';

/** A Bloom filter, as its last build left it. */
interface Filter {
  name: string;
  bytes: number;
  ids: number;
  ageMs: number;
}

/** What `status --json` prints. */
export interface StatusReport extends Tally {
  namespace: string;
  /** `null` if Redis would not say. */
  instances: number | null;
  /** Those that sent a heartbeat in the last seconds. */
  busyInstances: number;
  loads: number;
  tagRecords: number;
  /** Whether the entries of a `clear` are still to be removed. */
  sweeping: boolean;
  prefixes: Census['prefixes'];
  filters: Filter[];
  servers: ServerMemory[];
  warnings: string[];
}

/** Gathers the report. If part of Redis could not be scanned, the report is of the rest, and `gap` says why. */
export async function reportStatus({
  session,
  terminal,
}: Invocation): Promise<{ report: StatusReport; gap?: Incomplete }> {
  const { keys } = session;
  const servers = new Servers(session);
  const [instances, memory, [busyInstances, tagRecords, sweeps]] = await Promise.all([
    servers.instances(),
    servers.memory(),
    session.ask((head) =>
      Promise.all([
        head.send<number>('zcard', [keys.instances]),
        // The ledger's floor has a score below zero.
        head.send<number>('zcount', [keys.tags, '(0', '+inf']),
        head.send<number>('exists', [keys.sweep]),
      ]),
    ),
  ]);
  if (instances?.firstRelease) {
    servers.warnings.add(
      `Instances of release 0.1.0 (${instances.firstRelease}) may serve an entry whose inner key was deleted.`,
    );
  }

  const census = new Census();
  let gap: Incomplete | undefined;
  try {
    for await (const page of terminal.track(session.browser.all())) census.add(page);
  } catch (error) {
    if (!(error instanceof Incomplete)) throw error;
    gap = error;
  }
  const report = {
    namespace: session.target.namespace,
    instances: instances?.all ?? null,
    busyInstances,
    ...census.total,
    loads: census.leases,
    tagRecords,
    sweeping: sweeps > 0,
    prefixes: census.prefixes,
    filters: (await Promise.all([...census.filters].sort().map((name) => describeFilter(session, name)))).flat(),
    servers: memory,
    warnings: [...servers.warnings],
  };
  return { report, gap };
}

/** A filter that has gone since the scan, or is unreadable, gives nothing. */
async function describeFilter(session: Session, name: string): Promise<Filter[]> {
  const keys = session.keys.filterKeys(name);
  const shape = await session.router.use(keys[0], (connection) => connection.run(DESCRIBE, { keys, args: [] }));
  const [bytes, ids = 0, builtAt = 0] = (shape ?? []) as number[];
  return bytes === undefined ? [] : [{ name, bytes, ids, ageMs: Math.max(0, Math.round(session.now - builtAt)) }];
}
