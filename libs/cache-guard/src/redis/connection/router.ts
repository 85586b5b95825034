import { setTimeout as sleep } from 'node:timers/promises';
import slotOf from 'cluster-key-slot';
import { isOfKey, type Change } from '../../core/model/change.js';
import type { Keyspace } from '../keyspace.js';
import { Backoff, ConnectionManager } from './connection-manager.js';
import type { Connection, History } from './connection.js';
import type { Address, Connector } from './connector.js';
import { hasMoved, isClusterDown, isMigrating, isSetupError, SetupError } from './errors.js';
import { continues, historyOf, refusesManySlots, spansSlots } from './probe.js';

const SLOTS = 16384;
const MOST_REDIRECTS = 2;
const MIGRATION_POLL_MS = 10;
const NO_OWNER = new Error("no node serves the namespace's slot");

/** One primary, with the slots that it serves. A server that is no Cluster is the only shard. */
export type Shard = ConnectionManager;

/** What the router tells the tier. */
export interface RouterListener {
  /** A primary is about to serve that is not known to have every write so far. It is not used until this resolves. */
  replaced(shard: Shard, connection: Connection): Promise<void>;
  /** A shard has come or gone, or slots have moved. */
  changed(): void;
}

/**
 * Sends each key to its primary. Each has a connection of its own, so one that is lost costs only its slots.
 *
 * A slot that is migrating counts as away. A script's keys would have to be all on one side, and a lease is usually
 * on neither, so following ASK would gain next to nothing.
 */
export class Router {
  /** Whether a command must keep to one slot. */
  isSharded = false;
  /** When the Cluster last said that it is down. */
  downAt = -Infinity;
  private readonly byName = new Map<string, Shard>();
  private readonly discovery: Discovery | undefined;
  /** The shard of each slot, on a Cluster. */
  private owners: (Shard | undefined)[] = [];
  private only: Shard | undefined;

  constructor(
    private readonly connector: Connector,
    private readonly keys: Keyspace,
    private readonly listener: RouterListener,
  ) {
    if (!connector.isCluster) return;
    this.isSharded = spansSlots(keys);
    this.discovery = new Discovery(connector, this, (ranges) => (ranges ? this.assign(ranges) : this.changed()));
  }

  get shards(): Shard[] {
    return [...this.byName.values()];
  }

  /** Every server, a Cluster's replicas too. The only server has no address. */
  get nodes(): (Address | undefined)[] {
    return this.discovery?.known ?? [undefined];
  }

  /** The shard of the namespace's head, and so of its tags and its bus. */
  get head(): Shard | undefined {
    return this.shardOf(this.keys.head);
  }

  /** Why the head's shard is not ready; `undefined` also during the first attempt. */
  get trouble(): unknown {
    if (this.head) return this.head.trouble;
    return this.discovery?.error ?? (this.owners.length > 0 ? NO_OWNER : undefined);
  }

  /** Whether every shard is ready. */
  get isWhole(): boolean {
    return this.head !== undefined && this.shards.every(({ ready }) => ready);
  }

  /** Connects whatever is not connected, now. */
  connect(): void {
    if (!this.discovery) this.only ??= this.add('', undefined);
    else if (!this.isWhole) void this.discovery.refresh();
    for (const shard of this.shards) shard.connect();
  }

  close(): void {
    this.discovery?.close();
    for (const shard of this.shards) shard.close(new Error('the cache was closed'));
  }

  shardOf(key: string): Shard | undefined {
    return this.only ?? this.owners[slotOf(key)];
  }

  /** The shard of a change's key; for a tag or a `clear`, the head's. */
  shardOfChange(change: Change): Shard | undefined {
    return isOfKey(change) ? this.shardOf(this.keys.generation(change.name)) : this.head;
  }

  /** Runs `work` on the key's shard, and again if the slot has moved. `undefined` if that fails or is not ready. */
  async use<T>(key: string, work: (connection: Connection) => Promise<T>): Promise<T | undefined> {
    for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
      const connection = this.shardOf(key)?.ready;
      try {
        return connection && (await work(connection));
      } catch (error) {
        if (!hasMoved(error)) break;
        await this.discovery?.refresh(connection);
      }
    }
    return undefined;
  }

  /** The same for the head's keys. Everything needs those, so a migration of their slot is waited out for a while. */
  useHead<T>(work: (connection: Connection) => Promise<T>): Promise<T | undefined> {
    if (!this.discovery) return this.use(this.keys.head, work);
    const giveUpAt = performance.now() + this.connector.timeouts.silenceMs;
    const persist = (connection: Connection): Promise<T> =>
      work(connection).catch(async (error: unknown) => {
        if (!isMigrating(error) || performance.now() > giveUpAt) throw error;
        await sleep(MIGRATION_POLL_MS);
        return persist(connection);
      });
    return this.use(this.keys.head, persist);
  }

  /** Learns from a command that a server has turned away. */
  readonly turnedAway = (connection: Connection, error: unknown): void => {
    if (isClusterDown(error)) this.downAt = performance.now();
    if (!this.discovery && hasMoved(error)) {
      connection.end(new SetupError('it is one node of a Cluster, so "redis" must be an ioredis Cluster'));
    } else if (!isMigrating(error)) {
      this.discovery?.refreshSoon();
    }
  };

  private assign(ranges: readonly SlotRange[]): void {
    const headSlot = slotOf(this.keys.head);
    const used = ranges.filter(([first, last]) => this.isSharded || (first <= headSlot && headSlot <= last));
    this.owners = new Array<Shard | undefined>(SLOTS).fill(undefined);
    for (const [first, last, address] of used) {
      const name = nameOf(address);
      this.owners.fill(this.byName.get(name) ?? this.add(name, address), first, last + 1);
    }
    const serving = new Set(this.owners);
    for (const [name, shard] of this.byName) {
      if (serving.has(shard)) continue;
      this.byName.delete(name);
      shard.close(new Error('it is no longer a primary'));
    }
    this.changed();
  }

  private add(name: string, address: Address | undefined): Shard {
    let last: History | undefined;
    const shard: Shard = new ConnectionManager(this.connector, address, {
      prepare: async (connection) => {
        connection.isSharded = this.discovery ? this.isSharded : await refusesManySlots(connection, this.keys);
        connection.history = await connection.opening(historyOf(connection.client));
        this.isSharded = connection.isSharded;
        if (!continues(last, connection.history)) await this.listener.replaced(shard, connection);
        last = connection.history;
      },
      changed: () => this.changed(),
      turnedAway: this.turnedAway,
    });
    this.byName.set(name, shard);
    shard.connect();
    return shard;
  }

  private changed(): void {
    if (this.isWhole && !this.owners.includes(undefined)) this.discovery?.rest();
    else if (!this.isWhole || this.isSharded) this.discovery?.refreshSoon();
    this.listener.changed();
  }
}

/** How many nodes are asked at once when none is connected, so that a silent one does not hold up the others. */
const MOST_ASKED = 3;

type Node = [host: string | null, port: number];
type SlotsReply = [first: number, last: number, primary: Node, ...replicas: Node[]][];

/** Slots that one primary serves. */
type SlotRange = readonly [first: number, last: number, primary: Address];

/** Finds out which primary serves which slots of a Cluster. */
class Discovery {
  /** Every node that serves slots, replicas too. */
  known: Address[] = [];
  /** Why the last question failed. */
  error: unknown;
  /** What the start-up nodes' URLs say besides an address, such as a password. */
  private seedOptions: Partial<Address> = {};
  private round = 0;
  private running: Promise<void> | undefined;
  private timer: NodeJS.Timeout | undefined;
  private backoff: Backoff;
  private isClosed = false;

  constructor(
    private readonly connector: Connector,
    private readonly router: Pick<Router, 'shards'>,
    /** Called after each question, with no ranges if it failed. */
    private readonly onAnswer: (ranges: readonly SlotRange[] | undefined) => void,
  ) {
    this.backoff = new Backoff(connector.random);
  }

  /** Asks now, or joins the question under way. The node that redirected a command is the one that knows best. */
  refresh(via?: Connection): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.backoff.attempt();
    return (this.running ??= this.ask(via).then(
      (ranges) => this.conclude(ranges, undefined),
      (error: unknown) => this.conclude(undefined, error),
    ));
  }

  /** Asks in a while, since some node is in trouble and may be replaced. */
  refreshSoon(): void {
    if (this.running || this.isClosed) return;
    this.timer ??= setTimeout(() => void this.refresh(), this.backoff.delayMs(this.error));
  }

  /** Notes that all is well, so that the next trouble is looked into quickly. */
  rest(): void {
    this.backoff = new Backoff(this.connector.random);
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.timer);
  }

  private conclude(ranges: SlotRange[] | undefined, error: unknown): void {
    this.running = undefined;
    this.error = error;
    if (!this.isClosed) this.onAnswer(ranges);
  }

  private async ask(via: Connection | undefined): Promise<SlotRange[]> {
    const round = this.round++;
    const connections = this.router.shards.flatMap(({ ready }) => ready ?? []);
    const connection = via ?? connections[round % connections.length];
    if (connection) return this.rangesOf(await connection.read('cluster', ['SLOTS']), connection);

    const nodes = await this.candidates();
    const asked = nodes.slice(0, MOST_ASKED).map((_, at) => nodes[(round * MOST_ASKED + at) % nodes.length]!);
    const askOne = async (own: Connection): Promise<SlotRange[]> =>
      this.rangesOf((await own.client.call('cluster', 'SLOTS')) as SlotsReply, own);
    return Promise.any(asked.map((address) => this.connector.once(address, askOne))).catch(
      ({ errors }: AggregateError) => Promise.reject(errors.find(isSetupError) ?? errors[0]),
    );
  }

  private async candidates(): Promise<Address[]> {
    const seeds = await this.connector.seeds().catch((error: unknown) => {
      if (this.known.length === 0) throw error;
      return [];
    });
    this.seedOptions = seeds[0] ?? this.seedOptions;
    return distinct([...seeds, ...this.known]);
  }

  private rangesOf(reply: SlotsReply, { client }: Connection): SlotRange[] {
    if (reply.length === 0) throw new Error('the Cluster has no slots yet');
    // A node that does not know its own address leaves it empty.
    const addressOf = ([host, port]: Node): Address => ({
      ...this.seedOptions,
      ...this.connector.mapped({ host: host || client.options.host!, port }),
    });
    this.known = distinct(reply.flatMap(([, , ...nodes]) => nodes.map(addressOf)));
    return reply.map(([first, last, primary]) => [first, last, addressOf(primary)]);
  }
}

function distinct(addresses: readonly Address[]): Address[] {
  return [...new Map(addresses.map((address) => [nameOf(address), address])).values()];
}

/** The text that tells one node from another. */
export function nameOf({ host, port }: Address): string {
  return `${host}:${port}`;
}

/** How many keys Redis looks at in one step, which takes it about a millisecond. */
export const SCAN_STEP = 1000;

/** The names that match, one step's at a time. A cursor means nothing to another server, so it stays on one connection. */
export async function* scanShard({ ready: connection, trouble }: Shard, pattern: string): AsyncGenerator<string[]> {
  if (!connection) throw trouble ?? new Error('not connected yet');
  let cursor = '0';
  do {
    const step = await connection.send<[string, string[]]>('scan', [cursor, 'MATCH', pattern, 'COUNT', SCAN_STEP]);
    cursor = step[0];
    yield step[1];
  } while (cursor !== '0');
}
