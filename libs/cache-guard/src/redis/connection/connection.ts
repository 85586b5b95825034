import { type Redis, Command } from 'ioredis';
import { Batcher, type Phase, type Tick } from '../../support/batcher.js';
import { Chain, type Chained } from '../../support/collections.js';
import { messageOf } from '../../support/errors.js';
import { sendInChunks, sendInSlices } from './chunks.js';
import { isAboutKey, Silence } from './errors.js';
import { batchCall, type Argument, type Item, type Script, type ScriptCall } from './script.js';

/** The limits on waiting for Redis. */
export interface Timeouts {
  /** For a reply. */
  readonly silenceMs: number;
  /** For each step of connecting. */
  readonly connectMs: number;
}

/** What tells whether a primary still has every write that it acknowledged. A restart or a failover may lose some. */
export interface History {
  /** The server's process. */
  readonly runId: string;
  /** The primary that it last took over from; `''` if none, or if it no longer says. */
  readonly promotedFrom: string;
  /** It began with keys from an RDB file, and not from a primary or an append-only file. The file may have any age. */
  readonly isFromSnapshot: boolean;
  /** When its process started, in milliseconds on its own clock, rounded up to a second. */
  readonly startedAt: number;
}

/** What a connection tells its owner. */
export interface ConnectionListener {
  /** It has fallen silent, answers again, or has ended. */
  changed(connection: Connection): void;
  /** The server has turned a key away, as a Cluster node does with a slot that it does not serve. */
  turnedAway?(connection: Connection, error: unknown): void;
}

/** The longest that a command which nobody waits for is held back, in the hope of sharing a write with another. */
const LINGER_MS = 4;
/** How many writes to the socket are timed together, to tell whether the next is likely to come that soon. */
const WRITES_PER_SAMPLE = 64;
/** A connection is busy if a sample's writes take less than this, and stays so for as long again. */
const BUSY_MS = WRITES_PER_SAMPLE * LINGER_MS;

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
  private readonly batchers = new Map<Script, unknown>();
  private readonly lingeringBatchers = new Map<Script, unknown>();
  /** Each sends a batch that waits for the next command. */
  private readonly lingering: (() => void)[] = [];
  private lingerTimer: NodeJS.Timeout | undefined;
  private busyUntil = 0;
  private writes = 0;
  private sampledAt = performance.now();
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

  /** Waits for a message on the bus, as it would for a reply. */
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
      // A batch that goes ahead may be the one that loads the script.
      this.sendLingering();
      const isLoaded = this.loaded.has(script);
      this.loaded.add(script);
      const start: Argument[] = [isLoaded ? script.sha : script.lua, keys.length];
      return this.write(isLoaded ? 'evalsha' : 'eval', start.concat(keys, args));
    };
    const reply = send().catch((error: unknown) => {
      if (!messageOf(error).startsWith('NOSCRIPT')) throw error;
      this.loaded.clear();
      return send();
    });
    return this.supervise(reply, this.watchdog, script.isRead ? 0 : sizeOf(args), script.isRead);
  }

  /** Runs a batch script now. An item that got no reply has `undefined`. */
  runBatch(script: Script, items: readonly Item[]): Promise<unknown[]> {
    const send = (some: readonly Item[]): Promise<unknown[]> =>
      (this.run(script, batchCall(some)) as Promise<unknown[]>).catch(() => some.map(() => undefined));
    // An item's last key is the same for all items that are sure to share a slot.
    return sendInChunks(items, send, this.isSharded ? ({ keys }): string => keys.at(-1)! : undefined);
  }

  /** Runs a batch script for this item and the others of this tick. Resolves to `undefined` if no reply comes. */
  enqueue(script: Script, item: Item, mayLinger = false): Promise<unknown> {
    return this.gather(script, (items) => this.runBatch(script, items), item, mayLinger);
  }

  /**
   * Adds an item to the script's next batch, which `send` sends with this tick's writes. A write to the socket costs
   * more than several items, so on a busy connection those that `mayLinger` wait, and go ahead of the next command.
   */
  gather<T, Reply>(
    script: Script,
    send: (items: readonly T[]) => Promise<Reply[]>,
    item: T,
    mayLinger: boolean,
  ): Promise<Reply> {
    const lingers = mayLinger && !this.ended && performance.now() < this.busyUntil;
    const batchers = lingers ? this.lingeringBatchers : this.batchers;
    let batcher = batchers.get(script) as Batcher<T, Reply> | undefined;
    if (!batcher) {
      const scheduler = lingers ? { schedule: this.linger } : this.tick;
      batchers.set(script, (batcher = new Batcher(scheduler, 'writes', (items) => sendInSlices(items, send))));
    }
    return batcher.add(item);
  }

  end(reason: unknown): void {
    if (this.ended) return;
    this.ended = true;
    this.reason = reason;
    this.watchdog.abort(reason);
    this.openingWatchdog.abort(reason);
    clearTimeout(this.lingerTimer);
    this.sendLingering();
    this.client.disconnect();
    this.listener.changed(this);
  }

  private readonly linger = (_: Phase, sendBatch: () => void): void => {
    this.lingering.push(sendBatch);
    this.lingerTimer ??= setTimeout(() => {
      this.lingerTimer = undefined;
      this.sendLingering();
    }, LINGER_MS);
  };

  private sendLingering(): void {
    if (this.lingering.length > 0) for (const sendBatch of this.lingering.splice(0)) sendBatch();
  }

  /** The commands of one tick become one write to the socket. */
  private write(name: string, args: Argument[]): Promise<unknown> {
    if (this.ended) return Promise.reject(this.reason);
    this.sendLingering();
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
    if (++this.writes % WRITES_PER_SAMPLE !== 0) return;
    const now = performance.now();
    if (now - this.sampledAt < BUSY_MS) this.busyUntil = now + BUSY_MS;
    this.sampledAt = now;
  };

  private supervise<T>(reply: Promise<T>, watchdog: Watchdog, bytes: number, isRead: boolean): Promise<T> {
    return new Promise((resolve, reject) => {
      const operation: Operation = { bytes, isRead, addedAt: 0, reject, previous: undefined, next: undefined };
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
  let bytes = 0;
  for (const argument of args) if (typeof argument !== 'number') bytes += argument.length;
  return bytes;
}

const TICKS = 10;
/** An upload shows no progress until its reply comes, so it gets one more timeout for each so many bytes. */
const BYTES_PER_TIMEOUT = 1 << 20;

/** An operation that waits for Redis. It is watched until its reply comes, also after its caller has given up. */
interface Operation extends Chained<Operation> {
  /** The size of its request. */
  readonly bytes: number;
  /** A read gives up behind a long upload. Anything else waits for it. */
  readonly isRead: boolean;
  addedAt: number;
  reject(error: unknown): void;
}

/**
 * Notices a silent Redis, with one timer for all operations of a connection.
 *
 * It counts ticks in which the oldest operation made no progress, not elapsed time. A stalled event loop is therefore
 * one tick however long it lasts, and a long reply or backlog that keeps arriving is no silence at all.
 */
class Watchdog {
  /** Set from the moment that the oldest operation is overdue until it is answered. */
  silence: Silence | undefined;
  private pending = new Chain<Operation>();
  private timer: NodeJS.Timeout | undefined;
  private oldest: Operation | undefined;
  private lastProgress = 0;
  private ticks = 0;
  private silentTicks = 0;

  constructor(
    private readonly limitMs: number,
    /** How many bytes the connection has received. */
    private readonly progress: () => number,
    /** Called when `silence` begins and when it ends. */
    private readonly onChange: () => void,
  ) {}

  /** How many timeouts the oldest operation may take. */
  get allowance(): number {
    return 1 + (this.pending.first?.bytes ?? 0) / BYTES_PER_TIMEOUT;
  }

  add(operation: Operation): void {
    operation.addedAt = this.ticks;
    this.pending.push(operation);
    this.timer ??= setInterval(() => this.tick(), this.limitMs / TICKS);
    if (this.silence) operation.reject(this.silence);
  }

  remove(operation: Operation): void {
    this.pending.remove(operation);
    if (!this.silence || operation !== this.oldest) return;
    this.silence = undefined;
    this.onChange();
  }

  /** Rejects every operation and stops. */
  abort(error: unknown): void {
    clearInterval(this.timer);
    this.pending.forEach((operation) => operation.reject(error));
    this.pending = new Chain();
  }

  private tick(): void {
    const oldest = this.pending.first;
    const progress = this.progress();
    const isStill = oldest === this.oldest && progress === this.lastProgress;
    this.ticks++;
    this.silentTicks = isStill ? this.silentTicks + 1 : 1;
    this.oldest = oldest;
    this.lastProgress = progress;
    if (!oldest) {
      clearInterval(this.timer);
      this.timer = undefined;
    } else if (this.silentTicks >= TICKS) {
      this.timeOut();
    }
  }

  /** Each operation waits its own time, so a short pause costs only those that were sent at its start. */
  private timeOut(): void {
    const error = this.silence ?? new Silence(this.limitMs);
    if (!this.silence && this.silentTicks >= Math.floor(TICKS * this.allowance)) {
      this.silence = error;
      this.onChange();
    }
    this.pending.forEach((operation) => {
      if (this.ticks - operation.addedAt >= TICKS && (this.silence || operation.isRead)) operation.reject(error);
    });
  }
}

/** A script's digest and the number of its keys, or the first keys of a read. */
const SHOWN = 2;
const NO_ARGUMENTS: Argument[] = [];
const AS_TEXT = { replyEncoding: 'utf8' } as const;

/** A command that shows only its first arguments. Tracing libraries record `args`, and the rest may be cached values. */
class DiscreetCommand extends Command {
  constructor(
    name: string,
    private readonly sent: Argument[],
  ) {
    // Given the arguments, ioredis would go over them several times.
    super(name, NO_ARGUMENTS, AS_TEXT);
    this.args = sent.slice(0, SHOWN) as Command['args'];
  }

  override toWritable(socket: object): string | Buffer {
    const { name, sent } = this;
    let bytes = `*${sent.length + 1}\r\n$${name.length}\r\n${name}\r\n`;
    for (const argument of sent) {
      if (typeof argument === 'object') return new Command(name, sent).toWritable(socket);
      const text = `${argument}`;
      bytes += `$${Buffer.byteLength(text)}\r\n${text}\r\n`;
    }
    return bytes;
  }
}
