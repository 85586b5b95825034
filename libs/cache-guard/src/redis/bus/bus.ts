import type { SharedTierListener } from '../../core/tiers/shared-tier.js';
import { Backoff, ConnectionManager } from '../connection/connection-manager.js';
import type { Connection } from '../connection/connection.js';
import { type Connector, authenticate } from '../connection/connector.js';
import { unsupported } from '../connection/errors.js';
import { busChannelOf } from '../connection/probe.js';
import type { Router } from '../connection/router.js';
import type { Sweeper } from '../entries/sweeper.js';
import { newToken } from '../keyspace.js';
import type { Namespace } from '../namespace.js';
import type { RedisCredentials } from '../options.js';
import type { Journal } from './journal.js';
import { decodeMessage, type Position } from './messages.js';
import type { Outbox } from './outbox.js';
import { BEAT } from './scripts.js';

/**
 * Hears the other instances, on a subscriber connection to the head's primary.
 *
 * Changes are numbered, so a lost one shows at the next message or heartbeat. A heartbeat is a write to Redis that
 * comes back through the subscriber, and so proves both connections.
 */
export class Bus {
  listener: SharedTierListener | undefined;
  /** Whether a heartbeat has come back since both connections were last in trouble. */
  isProven = false;
  private position: Position | undefined;
  private subscriber: ConnectionManager | undefined;
  /** The connection to the head's shard. The subscriber ends with it. */
  private followed: Connection | undefined;
  private hasSubscribed = false;
  private beating: Promise<boolean> | undefined;
  private onEcho: ((token: string) => void) | undefined;
  private beatError: unknown;
  private isProving = false;
  private retry: NodeJS.Timeout | undefined;
  private readonly backoff: Backoff;

  constructor(
    private readonly namespace: Namespace,
    private readonly connector: Connector,
    private readonly router: Router,
    private readonly journal: Journal,
    private readonly outbox: Outbox,
    private readonly sweeper: Sweeper,
    /** Called when `isProven` or `trouble` may have changed. It must call {@link followHead}. */
    private readonly onChange: () => void,
  ) {
    this.backoff = new Backoff(connector.random);
    connector.keepLoggedIn((credentials) =>
      Promise.all([
        this.betweenBeats(() => this.authenticateSubscriber(credentials)),
        ...router.shards.map(({ ready }) => ready && authenticate(ready, credentials)),
      ]),
    );
  }

  /** Why it is not proven; `undefined` also during the first attempt. */
  get trouble(): unknown {
    return this.subscriber?.trouble ?? this.beatError;
  }

  /** Names the last change that it knows of; `''` on a new server. */
  get lastChange(): string {
    return this.position ? `${this.position.epoch}:${this.position.sequence}` : '';
  }

  private get isConnected(): boolean {
    return Boolean(this.router.head?.ready && this.subscriber?.ready);
  }

  /** Takes in one message from the subscriber. */
  private receive(text: string): void {
    const message = decodeMessage(text);
    if (!message) return;
    if (message.type === 'ended') return this.listener?.leaseEnded(message.key, message.variant, message.released);
    if (message.type === 'beat') {
      this.moveTo(message, 0, false);
      return this.onEcho?.(message.token);
    }
    const { changes } = message;
    const clears = changes.some(({ kind }) => kind === 'clear');
    this.moveTo(message, 1, clears);
    if (message.sender === this.namespace.instance) return;
    if (clears || changes.some(({ kind }) => kind === 'tag')) this.namespace.forgetVersion();
    this.journal.add(message, message.isPending);
    if (message.isPending) this.outbox.add('heard', changes);
    else this.outbox.hearApplied(changes);
    this.listener?.changed(changes);
  }

  private moveTo({ epoch, sequence }: Position, step: number, startsEpoch: boolean): void {
    const last = this.position;
    this.position = { epoch, sequence };
    const follows = last !== undefined && sequence === last.sequence + step && (startsEpoch || epoch === last.epoch);
    if (follows) return;
    this.namespace.forgetVersion();
    this.journal.noteGap();
    this.listener?.missed();
  }

  /** Makes the next message count as a gap. Another server may have given the same numbers to other changes. */
  forgetPosition(): void {
    this.position = undefined;
  }

  /** Moves the subscriber to the head's shard as it is now, and sends a first heartbeat once both are connected. */
  followHead(): void {
    const { head, turnedAway } = this.router;
    if (head?.connection !== this.followed) {
      this.followed = head?.connection;
      this.subscriber?.close(new Error('the bus has moved'));
      const hooks = { isSubscriber: true, prepare: this.listenOn, changed: this.onChange, turnedAway };
      this.subscriber = this.followed && new ConnectionManager(this.connector, head!.address, hooks);
      this.connect();
    }
    if (!this.isConnected) this.isProven = false;
    else if (!this.isProven && !this.isProving && !this.retry) void this.prove();
  }

  /** Connects the subscriber now, if it is waiting to. */
  connect(): void {
    this.subscriber?.connect();
  }

  close(): void {
    clearTimeout(this.retry);
    this.subscriber?.close(new Error('the cache was closed'));
    this.subscriber = undefined;
  }

  /** Sends a heartbeat, or joins the one under way. Resolves to whether it came back. */
  beat(): Promise<boolean> {
    return this.beating ?? this.track(this.tryBeat());
  }

  /** A heartbeat that is sent after this call. When it has come back, so has every message that was published before. */
  async beatAnew(): Promise<boolean> {
    if (this.beating && !(await this.beating)) return false;
    return this.beat();
  }

  private async prove(): Promise<void> {
    this.isProving = true;
    this.backoff.resetIfStable();
    this.backoff.attempt();
    this.isProven = await this.beatAnew();
    if (this.isProven) this.beatError = undefined;
    this.isProving = false;
    this.onChange();
  }

  private track(beat: Promise<boolean>): Promise<boolean> {
    return (this.beating = beat.finally(() => (this.beating = undefined)));
  }

  private async tryBeat(): Promise<boolean> {
    const listening = this.subscriber?.ready;
    let failure: unknown;
    const send = (connection: Connection): Promise<true> =>
      this.sendBeat(connection, listening!).catch((error: unknown) => Promise.reject((failure = error)));
    if (listening && (await this.router.useHead(send))) return true;
    this.isProven = false;
    if (this.isConnected) {
      // The connections are fine, so the Cluster is down or the head's slot is on the move.
      this.beatError = failure ?? this.beatError;
      this.retry ??= setTimeout(() => ((this.retry = undefined), this.onChange()), this.backoff.delayMs());
    }
    this.onChange();
    return false;
  }

  private async sendBeat(connection: Connection, listening: Connection): Promise<true> {
    const { namespace } = this;
    const { keys } = namespace;
    const token = newToken();
    // The echo of a beat that timed out may come first.
    const echo = new Promise<void>((resolve) => (this.onEcho = (heard) => heard === token && resolve()));
    const sentAt = performance.now();
    const [head, instances, micros, isSweepDue] = (await connection.run(BEAT, {
      keys: [keys.head, keys.tags, keys.instances, keys.sweep, keys.overflow],
      args: [namespace.instance, namespace.ownChannel, token, namespace.longestTaggedMs],
    })) as [string, number, string, number];
    namespace.clock.adjust(Number(micros) / 1000, sentAt, performance.now());
    namespace.readHead(head);
    namespace.instances = instances;
    await listening.watch(echo);
    if (isSweepDue) void this.sweeper.sweep();
    return true;
  }

  /** Holds heartbeats back during work that would lose their echo. */
  private async betweenBeats(work: () => Promise<void>): Promise<void> {
    while (this.beating) await this.beating;
    const working = work();
    const beat = (): Promise<boolean> => this.tryBeat();
    void this.track(working.then(beat, beat));
    await working;
  }

  /** In RESP2 it has to stop listening meanwhile. A message that it misses then shows as a gap. */
  private async authenticateSubscriber(credentials: RedisCredentials): Promise<void> {
    const ready = this.subscriber?.ready;
    if (ready?.client.mode !== 'subscriber') return void (ready && (await authenticate(ready, credentials)));
    try {
      await ready.opening(ready.client.unsubscribe());
      await authenticate(ready, credentials);
    } finally {
      await this.subscribe(ready).catch((error: unknown) => ready.end(error));
    }
  }

  private readonly listenOn = async (connection: Connection): Promise<void> => {
    this.namespace.channel = await busChannelOf(connection, this.namespace.keys);
    connection.client.on('message', (_channel: string, text: string) => connection.ended || this.receive(text));
    await this.subscribe(connection).catch((error: unknown) => {
      throw this.hasSubscribed ? error : unsupported('SUBSCRIBE', error);
    });
    this.hasSubscribed = true;
  };

  private subscribe(connection: Connection): Promise<unknown> {
    return connection.opening(connection.client.subscribe(this.namespace.channel, this.namespace.ownChannel));
  }
}
