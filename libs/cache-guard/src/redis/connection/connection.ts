import slotOf from 'cluster-key-slot';
import type { Redis } from 'ioredis';
import { Batcher, type Tick } from '../../support/batcher.js';
import { isCluster, type Client, type ClientFactory } from './client-factory.js';
import { batchCall, type ScriptCall, type Item, type Script } from './script.js';
import { sendInChunks } from './slots.js';
import { Watchdog, type Pending } from './watchdog.js';

type ScriptCommands = Record<string, ((...args: unknown[]) => Promise<unknown>) | undefined>;

/** The limits on waiting for Redis. */
export interface Timeouts {
  /** For a reply. */
  readonly silenceMs: number;
  /** For each step of connecting. */
  readonly connectMs: number;
}

/** One pair of connections, for commands and for the bus. Any error or silence ends it, and all that waits on it. */
export class Connection {
  readonly client: Client;
  /** Resolves with the reason when it has ended. */
  readonly ending: Promise<unknown>;
  ended = false;
  private subscriber: Redis | undefined;
  private clusterPrimaries: ReadonlySet<Redis> | undefined;
  private readonly watchdog: Watchdog;
  private readonly openingWatchdog: Watchdog;
  private readonly batchers = new Map<Script, Batcher<Item, unknown>>();
  private corked: Redis['stream'][] | undefined;
  private announceEnd!: (reason: unknown) => void;

  constructor(
    private readonly clients: ClientFactory,
    private readonly tick: Tick,
    { silenceMs, connectMs }: Timeouts,
  ) {
    this.ending = new Promise((resolve) => (this.announceEnd = resolve));
    this.watchdog = new Watchdog(silenceMs, (error) => this.end(error));
    this.openingWatchdog = new Watchdog(connectMs, (error) => this.end(error));
    this.client = this.own(clients.commands());
  }

  /** Connects and subscribes. On a Cluster, the subscriber goes to the node that holds `busKey`. */
  async open(busKey: string, channels: string[], onMessage: (text: string) => void): Promise<void> {
    await this.watchOpening(this.client.connect());
    if (isCluster(this.client)) this.clusterPrimaries = new Set(this.primaries());
    const subscriber = (this.subscriber = this.own(this.clients.subscriber(this.nodeOf(busKey)!)));
    subscriber.on('message', (_channel: string, text: string) => this.ended || onMessage(text));
    await this.watchOpening(subscriber.connect());
    await this.watchOpening(subscriber.subscribe(...channels));
  }

  /** The servers that take writes. */
  primaries(): Redis[] {
    return isCluster(this.client) ? this.client.nodes('master') : [this.client];
  }

  /** Waits for a reply from the server that holds `key`. */
  watch<T>(reply: Promise<T>, key: string): Promise<T> {
    return this.supervise(reply, this.watchdog, () => this.nodeOf(key)?.stream?.bytesRead ?? 0);
  }

  /** Waits for something that may need a connection to be opened first. */
  watchOpening<T>(reply: Promise<T>): Promise<T> {
    return this.supervise(reply, this.openingWatchdog, () => 0);
  }

  /** Waits for a message on the bus. */
  watchBus<T>(message: Promise<T>): Promise<T> {
    return this.supervise(message, this.watchdog, () => this.subscriber?.stream.bytesRead ?? 0);
  }

  /** The values of the keys, in as few commands as the slots allow. */
  getAll(keys: readonly string[]): Promise<(string | null)[]> {
    this.cork();
    const send = (some: readonly string[]): Promise<(string | null)[]> =>
      this.watch(this.client.mget(some as string[]), some[0]!);
    return sendInChunks(keys, isCluster(this.client) ? (key) => key : undefined, send);
  }

  /** Runs a script now. */
  run(script: Script, { keys, args }: ScriptCall): Promise<unknown> {
    const commands = this.client as unknown as ScriptCommands;
    if (!commands[script.name]) this.client.defineCommand(script.name, { lua: script.lua });
    this.cork();
    return this.watch(commands[script.name]!(keys.length, keys, args), keys[0]!);
  }

  /** Runs a batch script now, with `moreKeys` behind the items' own. It has no replies if the connection ends. */
  async runBatch(script: Script, items: readonly Item[], moreKeys: readonly string[] = []): Promise<unknown[]> {
    if (this.ended) return [];
    const send = (some: readonly Item[]): Promise<unknown[]> =>
      this.run(script, batchCall(some, moreKeys)) as Promise<unknown[]>;
    return this.sendBySlot(items, send, ({ text }) => text?.length ?? 0).catch(() => []);
  }

  /** Runs a batch script for this item and the others of this tick. Resolves to `undefined` if the connection ends. */
  enqueue(script: Script, item: Item): Promise<unknown> {
    let batcher = this.batchers.get(script);
    if (!batcher) {
      batcher = new Batcher(this.tick, 'writes', (items) => this.runBatch(script, items));
      this.batchers.set(script, batcher);
    }
    return batcher.add(item);
  }

  /** Sends the items in as few commands as their slots and sizes allow, and returns one reply for each. */
  sendBySlot<T extends { key: string }, Reply>(
    items: readonly T[],
    send: (items: readonly T[]) => Promise<Reply[]>,
    bytesOf?: (item: T) => number,
  ): Promise<Reply[]> {
    return sendInChunks(items, isCluster(this.client) ? ({ key }) => key : undefined, send, bytesOf);
  }

  end(reason: unknown): void {
    if (this.ended) return;
    this.ended = true;
    this.announceEnd(reason);
    this.watchdog.abort(reason);
    this.openingWatchdog.abort(reason);
    this.client.disconnect();
    this.subscriber?.disconnect();
  }

  /** Makes the commands of one tick one write for each server. */
  private cork(): void {
    if (this.corked) return;
    this.corked = this.primaries().map(({ stream }) => stream);
    for (const socket of this.corked) socket?.cork();
    process.nextTick(this.uncork);
  }

  private readonly uncork = (): void => {
    for (const socket of this.corked!) socket?.uncork();
    this.corked = undefined;
  };

  private supervise<T>(reply: Promise<T>, watchdog: Watchdog, progress: () => number): Promise<T> {
    return new Promise((resolve, reject) => {
      const operation: Pending = { progress, reject, previous: undefined, next: undefined };
      if (this.ended) reject(new Error('the connection has ended'));
      else watchdog.add(operation);
      reply.then(
        (value) => {
          if (this.ended) return;
          if (this.hasNewPrimary()) return this.end(new Error('a primary changed'));
          watchdog.remove(operation);
          resolve(value);
        },
        (error: unknown) => this.end(error),
      );
    });
  }

  /** A Cluster client follows a failover without a word, but the new primary may have missed invalidations. */
  private hasNewPrimary(): boolean {
    const known = this.clusterPrimaries;
    return known !== undefined && this.primaries().some((primary) => !known.has(primary));
  }

  private nodeOf(key: string): Redis | undefined {
    const { client } = this;
    if (!isCluster(client)) return client;
    const address = client.slots[slotOf(key)]?.[0];
    const primaries = this.primaries();
    return primaries.find(({ options }) => `${options.host}:${options.port}` === address) ?? primaries[0];
  }

  private own<C extends Client>(client: C): C {
    client.on('error', (error: unknown) => this.end(error));
    client.on('close', () => this.end(new Error('the connection was closed')));
    // A connection that was still being looked up when the connection ended must not stay open.
    client.on('connect', () => this.ended && client.disconnect());
    return client;
  }
}
