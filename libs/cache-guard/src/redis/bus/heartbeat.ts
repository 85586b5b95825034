import type { Bus } from './bus.js';
import { BEAT } from '../namespace-scripts.js';
import type { Namespace } from '../namespace.js';
import type { Connection } from '../connection/connection.js';
import { newToken } from '../tokens.js';

/** A write to Redis that comes back through the subscriber, and so proves both connections. */
export class Heartbeat {
  private running: { connection: Connection; done: Promise<void> } | undefined;

  constructor(
    private readonly namespace: Namespace,
    private readonly bus: Bus,
  ) {}

  /** Beats once, or joins the beat under way. */
  beat(connection: Connection): Promise<void> {
    if (this.running?.connection === connection) return this.running.done;
    const done = this.run(connection).finally(() => {
      if (this.running?.done === done) this.running = undefined;
    });
    this.running = { connection, done };
    return done;
  }

  /** A beat that is sent after this call. When it has come back, so has every message that was published before. */
  async beatAnew(connection: Connection): Promise<void> {
    if (this.running?.connection === connection) await this.running.done;
    return this.beat(connection);
  }

  private async run(connection: Connection): Promise<void> {
    const { namespace } = this;
    const { keys } = namespace;
    const echo = new Promise<void>((resolve) => (this.bus.onBeat = resolve));
    const sentAt = performance.now();
    const [head, instances, micros] = (await connection.run(BEAT, {
      keys: [keys.head, keys.tags, keys.instances],
      args: [namespace.instance, namespace.ownChannel, newToken(), namespace.longestTaggedMs],
    })) as [string, number, string];
    namespace.clock.adjust(Number(micros) / 1000, sentAt, performance.now());
    namespace.readHead(head);
    namespace.instances = instances;
    await connection.watchBus(echo);
  }
}
