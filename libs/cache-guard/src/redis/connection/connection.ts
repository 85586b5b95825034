import type { Redis } from 'ioredis';
import { Batcher, type Tick } from '../../support/batcher.js';
import { messageOf } from '../../support/errors.js';
import { sendInChunks, sendInSlices } from './chunks.js';
import { DiscreetCommand, type Argument } from './command.js';
import { isAboutKey } from './errors.js';
import type { History } from './history.js';
import { batchCall, type Item, type Script, type ScriptCall } from './script.js';
import { Watchdog, type Pending } from './watchdog.js';

/** The limits on waiting for Redis. */
export interface Timeouts {
  /** For a reply. */
  readonly silenceMs: number;
  /** For each step of connecting. */
  readonly connectMs: number;
}

/** What a connection tells its owner. */
export interface ConnectionListener {
  /** It has fallen silent, answers again, or has ended. */
  changed(connection: Connection): void;
  /** The server has turned a key away, as a Cluster node does with a slot that it does not serve. */
  turnedAway?(connection: Connection, error: unknown): void;
}

/**
 * One socket to one server. An error ends it, and all that waits on it. Silence only ends the waiting: what was sent
 * stays on its way, in order, and the connection serves again once the server answers.
 */
export class Connection {
  /** Whether the server wants the keys of each command in one slot. */
  isSharded = false;
  history: History | undefined;
  ended = false;
  private reason: unknown;
  private readonly watchdog: Watchdog;
  private readonly openingWatchdog: Watchdog;
  private readonly batchers = new Map<Script, Batcher<Item, unknown>>();
  private readonly loaded = new Set<Script>();
  private isCorked = false;

  constructor(
    readonly client: Redis,
    private readonly tick: Tick,
    { silenceMs, connectMs }: Timeouts,
    private readonly listener: ConnectionListener,
  ) {
    const received = (): number => client.stream?.bytesRead ?? 0;
    this.watchdog = new Watchdog(silenceMs, received, () => listener.changed(this));
    this.openingWatchdog = new Watchdog(connectMs, received, () => this.end(this.openingWatchdog.silence));
    client.on('error', (error: unknown) => this.end(error));
    client.on('close', () => this.end(new Error('the connection was closed')));
    // A socket that was still being looked up when the connection ended must not stay open.
    client.on('connect', () => this.ended && client.disconnect());
  }

  /** Why it cannot serve now; `undefined` if it can. */
  get trouble(): unknown {
    return this.ended ? this.reason : this.watchdog.silence;
  }

  /** How many timeouts its oldest command may take, by its size. */
  get allowance(): number {
    return this.watchdog.allowance;
  }

  /** Waits for a step of connecting. Silence ends the connection, but an error is the caller's to judge. */
  opening<T>(reply: Promise<T>): Promise<T> {
    return this.supervise(reply, this.openingWatchdog, 0, false);
  }

  /** Waits for a message on the bus. */
  watch<T>(message: Promise<T>): Promise<T> {
    return this.supervise(message, this.watchdog, 0, false);
  }

  /** Sends a command that is part of a read. */
  read<T>(name: string, args: Argument[]): Promise<T> {
    return this.supervise(this.write(name, args) as Promise<T>, this.watchdog, 0, true);
  }

  /** Sends any other command. */
  send<T>(name: string, args: Argument[]): Promise<T> {
    return this.supervise(this.write(name, args) as Promise<T>, this.watchdog, 0, false);
  }

  /** Runs a script now. */
  run(script: Script, { keys, args }: ScriptCall): Promise<unknown> {
    const send = (): Promise<unknown> => {
      const isLoaded = this.loaded.has(script);
      this.loaded.add(script);
      const all = [isLoaded ? script.sha : script.lua, keys.length, ...keys, ...args];
      return this.write(isLoaded ? 'evalsha' : 'eval', all);
    };
    const reply = send().catch((error: unknown) => {
      if (!messageOf(error).startsWith('NOSCRIPT')) throw error;
      this.loaded.clear();
      return send();
    });
    return this.supervise(reply, this.watchdog, script.isRead ? 0 : sizeOf(args), script.isRead);
  }

  /** Runs a batch script now, with `moreKeys` behind the items' own. An item that got no reply has `undefined`. */
  runBatch(script: Script, items: readonly Item[], moreKeys: readonly string[] = []): Promise<unknown[]> {
    const send = (some: readonly Item[]): Promise<unknown[]> =>
      (this.run(script, batchCall(some, moreKeys)) as Promise<unknown[]>).catch(() => some.map(() => undefined));
    // An item's last key is the same for all items that are sure to share a slot.
    const groupOf = this.isSharded ? ({ keys }: Item): string => keys.at(-1)! : undefined;
    return sendInChunks(items, send, groupOf, ({ text }) => text?.length ?? 0);
  }

  /** Runs a batch script for this item and the others of this tick. Resolves to `undefined` if no reply comes. */
  enqueue(script: Script, item: Item): Promise<unknown> {
    let batcher = this.batchers.get(script);
    if (!batcher) {
      batcher = new Batcher(this.tick, 'writes', (items) => sendInSlices(items, (some) => this.runBatch(script, some)));
      this.batchers.set(script, batcher);
    }
    return batcher.add(item);
  }

  end(reason: unknown): void {
    if (this.ended) return;
    this.ended = true;
    this.reason = reason;
    this.watchdog.abort(reason);
    this.openingWatchdog.abort(reason);
    this.client.disconnect();
    this.listener.changed(this);
  }

  /** The commands of one tick become one write to the socket. */
  private write(name: string, args: Argument[]): Promise<unknown> {
    if (this.ended) return Promise.reject(this.reason);
    if (!this.isCorked) {
      this.isCorked = true;
      this.client.stream.cork();
      process.nextTick(this.uncork);
    }
    const command = new DiscreetCommand(name, args);
    this.client.sendCommand(command);
    return command.promise;
  }

  private readonly uncork = (): void => {
    this.isCorked = false;
    this.client.stream.uncork();
  };

  private supervise<T>(reply: Promise<T>, watchdog: Watchdog, bytes: number, isRead: boolean): Promise<T> {
    return new Promise((resolve, reject) => {
      const operation: Pending = { bytes, isRead, addedAt: 0, reject, previous: undefined, next: undefined };
      if (this.ended) reject(this.reason);
      else watchdog.add(operation);
      reply.then(
        (value) => {
          if (!this.ended) watchdog.remove(operation);
          resolve(value);
        },
        (error: unknown) => {
          if (isAboutKey(error)) this.listener.turnedAway?.(this, error);
          else if (watchdog === this.watchdog) this.end(error);
          if (!this.ended) watchdog.remove(operation);
          reject(error);
        },
      );
    });
  }
}

function sizeOf(args: readonly Argument[]): number {
  return args.reduce<number>((bytes, argument) => bytes + (typeof argument === 'number' ? 0 : argument.length), 0);
}
