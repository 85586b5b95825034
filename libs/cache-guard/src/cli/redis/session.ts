import type { Connection } from '../../redis/connection/connection.js';
import type { Connector } from '../../redis/connection/connector.js';
import { sampleKeys } from '../../redis/connection/probe.js';
import { Router } from '../../redis/connection/router.js';
import { HeadReader } from '../../redis/entries/entry-validator.js';
import { Browser } from '../../redis/inspection.js';
import type { Keyspace } from '../../redis/keyspace.js';
import { setUp, type Namespace } from '../../redis/namespace.js';
import type { Target } from '../target.js';
import { environmentOf, WHERE } from './environment.js';
import { noSuchNamespace } from './namespaces.js';
import { redisFailure } from './trouble.js';

/** The library's connections and checks without its heartbeat and bus, so it writes nothing and is no instance. */
export class Session {
  readonly keys: Keyspace;
  readonly connector: Connector;
  readonly router: Router;
  readonly browser: Browser;
  private readonly namespace: Namespace;
  private onChange: (() => void) | undefined;

  constructor(readonly target: Target) {
    const { namespace, connector } = setUp(
      target,
      environmentOf(() => undefined),
      WHERE,
    );
    this.namespace = namespace;
    this.connector = connector;
    this.keys = namespace.keys;
    this.router = new Router(connector, this.keys, {
      replaced: async () => undefined,
      changed: () => this.onChange?.(),
    });
    const head = new HeadReader(namespace, this.router, { beatAnew: async () => false });
    this.browser = new Browser(namespace, this.router, head, { unsent: [] });
  }

  /** Redis's time. */
  get now(): number {
    return this.namespace.clock.now();
  }

  /** Connects, and fails unless the namespace exists. */
  async open(): Promise<void> {
    const { router, keys, connector, namespace } = this;
    await this.connect();
    // One node of a Cluster would answer for its own keys, and the rest would seem not to exist.
    if (router.isSharded && !connector.clients.isCluster) {
      await Promise.all(sampleKeys(keys).map((key) => this.ask((connection) => connection.send('exists', [key]))));
    }
    const [head] = await this.ask((connection) => connection.send<unknown[]>('mget', [keys.head]));
    if (!namespace.readHead(head)) throw await noSuchNamespace(router, connector.clients, this.target.namespace);
    const sentAt = performance.now();
    const [seconds, micros] = await this.ask((connection) => connection.send<string[]>('time', []));
    namespace.clock.adjust(Number(seconds) * 1000 + Number(micros) / 1000, sentAt, performance.now());
  }

  /** Runs `work` on the head's shard, and fails with the cause if that gives no answer. */
  async ask<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    const reply = await this.router.useHead(work);
    if (reply === undefined) throw redisFailure(this.router.trouble);
    return reply;
  }

  close(): void {
    this.router.close();
    this.connector.close();
  }

  /** Resolves when every shard has been tried once. */
  private connect(): Promise<void> {
    const { router } = this;
    return new Promise((resolve) => {
      this.onChange = () => {
        if (router.shards.every(({ ready, trouble }) => ready ?? trouble)) resolve();
      };
      router.connect();
    });
  }
}
