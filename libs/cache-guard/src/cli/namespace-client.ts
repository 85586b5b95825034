import type { Redis } from 'ioredis';
import type { Environment } from '../core/state.js';
import type { Connection } from '../redis/connection/connection.js';
import type { Address, Connector } from '../redis/connection/connector.js';
import { causeOf } from '../redis/connection/errors.js';
import { sampleKeys } from '../redis/connection/probe.js';
import { nameOf, Router } from '../redis/connection/router.js';
import { EntryValidator } from '../redis/entries/entry-validator.js';
import { Browser, scan } from '../redis/inspection.js';
import { type Keyspace, ANY_HEAD_PATTERN, ownerOfHead } from '../redis/keyspace.js';
import { setUp, type Namespace } from '../redis/namespace.js';
import { SystemClock } from '../support/clock.js';
import { Log } from '../support/log.js';
import { type Flags, type Target, EXIT, Failure } from './command-line.js';
import { type Terminal, json } from './terminal.js';

/** What a command is run with. `redis` is open, and its namespace exists. */
export interface Invocation {
  readonly operands: readonly string[];
  readonly flags: Flags;
  readonly redis: NamespaceClient;
  readonly terminal: Terminal;
}

/** What the library's errors call the command. */
export const WHERE = 'cache-guard';

/** What the library is given in place of a Nest app. */
export function environmentOf(warn: (message: string) => void = () => undefined): Environment {
  return { clock: new SystemClock(), random: Math.random, log: new Log({ log: () => undefined, warn }) };
}

/** The library's connections and checks without its heartbeat and bus, so it writes nothing and is no instance. */
export class NamespaceClient {
  readonly keys: Keyspace;
  readonly connector: Connector;
  readonly router: Router;
  readonly browser: Browser;
  private readonly namespace: Namespace;
  private onChange: (() => void) | undefined;

  constructor(readonly target: Target) {
    const { namespace, connector } = setUp(target, environmentOf(), WHERE);
    this.namespace = namespace;
    this.connector = connector;
    this.keys = namespace.keys;
    this.router = new Router(connector, this.keys, {
      replaced: async () => undefined,
      changed: () => this.onChange?.(),
    });
    const validator = new EntryValidator(namespace, this.router, { beatAnew: async () => false });
    this.browser = new Browser(namespace, this.router, validator, { unsent: [] });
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
    if (router.isSharded && !connector.isCluster) {
      await Promise.all(sampleKeys(keys).map((key) => this.ask((connection) => connection.send('exists', [key]))));
    }
    const [head] = await this.ask((connection) => connection.send<unknown[]>('mget', [keys.head]));
    if (!namespace.readHead(head)) throw await noSuchNamespace(this);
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

  /** Asks each server on a connection of its own, since a user may lack the right, and an error ends a connection. */
  async askEach<T>(
    addresses: (Address | undefined)[],
    ask: (client: Redis) => Promise<T>,
    onFailure: (failure: string) => void,
  ): Promise<T[]> {
    const asking = addresses.map((address) => this.connector.once(address, ({ client }) => ask(client)));
    return (await Promise.allSettled(asking)).flatMap((reply, at) => {
      if (reply.status === 'fulfilled') return [reply.value];
      onFailure(`failed${addresses[at] ? ` on ${nameOf(addresses[at])}` : ''} (${causeOf(reply.reason)})`);
      return [];
    });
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

/** What to try, by the cause. The first that matches counts. */
const HINTS: [cause: RegExp, hint: string][] = [
  [/cluster support disabled/, 'Leave out --cluster.'],
  [/NOPERM.*(key|channel)/i, "Check --namespace and --key-prefix against the user's ACL."],
  [/unknown command .eval/i, 'If this is a Sentinel, add --sentinel NAME.'],
  [/sentinels are unreachable/, "Check the Sentinels' addresses and password, and the name in --sentinel."],
  [/WRONGPASS|NOAUTH/, 'Check the user and password in the URL.'],
  [/certificate/, 'For a private authority, name its certificate in NODE_EXTRA_CA_CERTS.'],
];

/** The failure for a Redis that gave no answer, or an error. */
export function redisFailure(trouble: unknown): Failure {
  const cause = trouble === undefined ? 'the Cluster is down, or a slot is moving' : causeOf(trouble);
  // The library's own words for this name an option of the module.
  if (cause.includes('one node of a Cluster'))
    return new Failure(EXIT.failed, 'This is one node of a Cluster. Add --cluster.');
  const hint = HINTS.find(([pattern]) => pattern.test(cause))?.[1];
  return new Failure(EXIT.failed, `Redis cannot be used (${cause}).${hint ? ` ${hint}` : ''}`);
}

/** Suggestions are not worth a long scan. */
const MOST_STEPS = 300;
const MOST_FOUND = 1000;
const MOST_SUGGESTED = 5;

/** The failure for a namespace that Redis lacks, with the ones that a short scan finds. */
async function noSuchNamespace({ router, connector, target: { namespace } }: NamespaceClient): Promise<Failure> {
  const { keyPrefix, database } = connector;
  const prefixed = keyPrefix === '' ? '' : ` under the key prefix ${json(keyPrefix)}`;
  const likeness = (name: string): number => sharedPairs(name, keyPrefix + namespace);
  const closest = (await namespacesIn(router)).sort((a, b) => likeness(b) - likeness(a)).slice(0, MOST_SUGGESTED);
  const found = closest.map((name) => json(name)).join(', ');
  const hint = found
    ? `It has ${found} (each with its key prefix, if any).`
    : 'Check --namespace, --key-prefix and the URL.';
  return new Failure(EXIT.noNamespace, `Database ${database} has no namespace ${json(namespace)}${prefixed}. ${hint}`);
}

/** Heads share a slot, unless a key prefix has a hash tag. */
async function namespacesIn({ head }: Router): Promise<string[]> {
  const found = new Set<string>();
  let steps = 0;
  try {
    for await (const heads of scan([head!], ANY_HEAD_PATTERN)) {
      for (const name of heads) found.add(ownerOfHead(name));
      if (++steps === MOST_STEPS || found.size >= MOST_FOUND) break;
    }
  } catch {
    // The namespace is missing all the same.
  }
  return [...found].sort();
}

/** How many of one name's pairs of neighbouring letters the other has too. */
function sharedPairs(one: string, other: string): number {
  return Array.from(one.slice(1), (_, at) => one.slice(at, at + 2)).filter((pair) => other.includes(pair)).length;
}
