import type { Connection } from '../connection/connection.js';
import type { Router } from '../connection/router.js';
import { BEAT } from '../namespace-scripts.js';
import type { Namespace } from '../namespace.js';
import { newToken } from '../keyspace.js';
import type { Bus } from './bus.js';
import type { Subscriber } from './subscriber.js';

/** What a heartbeat finds out, besides the namespace's state. */
export interface HeartbeatListener {
  failed(error: unknown): void;
  /** A `clear` has left entries that are still to be removed. */
  sweepIsDue(): void;
}

/** A write to Redis that comes back through the subscriber, and so proves both connections. */
export class Heartbeat {
  private running: Promise<boolean> | undefined;

  constructor(
    private readonly namespace: Namespace,
    private readonly router: Router,
    private readonly subscriber: Subscriber,
    private readonly bus: Bus,
    private readonly listener: HeartbeatListener,
  ) {}

  /** Beats once, or joins the beat under way. Resolves to whether it came back. */
  beat(): Promise<boolean> {
    return this.running ?? this.track(this.run());
  }

  /** A beat that is sent after this call. When it has come back, so has every message that was published before. */
  async beatAnew(): Promise<boolean> {
    if (this.running && !(await this.running)) return false;
    return this.beat();
  }

  /** Holds beats back during work that would lose their echo. */
  async between(work: () => Promise<void>): Promise<void> {
    while (this.running) await this.running;
    const working = work();
    const beat = (): Promise<boolean> => this.run();
    void this.track(working.then(beat, beat));
    await working;
  }

  private track(beat: Promise<boolean>): Promise<boolean> {
    return (this.running = beat.finally(() => (this.running = undefined)));
  }

  private async run(): Promise<boolean> {
    const listening = this.subscriber.ready;
    let failure: unknown;
    const send = (connection: Connection): Promise<true> =>
      this.send(connection, listening!).catch((error: unknown) => Promise.reject((failure = error)));
    if (listening && (await this.router.useHead(send))) return true;
    this.listener.failed(failure);
    return false;
  }

  private async send(connection: Connection, listening: Connection): Promise<true> {
    const { namespace } = this;
    const { keys } = namespace;
    const token = newToken();
    // The echo of a beat that timed out may come first.
    const echo = new Promise<void>((resolve) => (this.bus.onBeat = (heard) => heard === token && resolve()));
    const sentAt = performance.now();
    const [head, instances, micros, sweepIsDue] = (await connection.run(BEAT, {
      keys: [keys.head, keys.tags, keys.instances, keys.sweep, keys.overflow],
      args: [namespace.instance, namespace.ownChannel, token, namespace.longestTaggedMs],
    })) as [string, number, string, number];
    namespace.clock.adjust(Number(micros) / 1000, sentAt, performance.now());
    namespace.readHead(head);
    namespace.instances = instances;
    await listening.watch(echo);
    if (sweepIsDue) this.listener.sweepIsDue();
    return true;
  }
}
