import type { Environment } from '../core/state.js';
import type { NamespaceVersion } from '../core/model/dependencies.js';
import { KnownCode } from '../core/tiers/shared-tier.js';
import { invalidOption } from '../support/rules.js';
import { Connector, type RedisTarget } from './connection/connector.js';
import { Keyspace, newToken, TOKEN_LENGTH } from './keyspace.js';

/** Stands for 'never' where Lua needs a number: about three hundred years. */
const LONGEST_TAGGED_MS = 1e13;
const HEAD = new RegExp(`^1 ([\\w-]{${TOKEN_LENGTH}}) \\d{1,16} (\\d{1,16}) \\d{1,16}$`);

/** What this instance knows of its namespace in Redis, from one connection to the next. */
export class Namespace {
  readonly instance = newToken();
  readonly clock = new RedisClock();
  readonly code = new KnownCode();
  /** How many instances the last heartbeat counted. */
  instances = 1;
  /** The epoch in the last head that was read. */
  epoch = '';
  /** The highest stamp seen. New ones must exceed it even on a primary that lost the latest. */
  highestStamp = 0;
  /** The longest life of a tagged entry stored from here. Tag records are kept for that long. */
  longestTaggedMs = 0;
  /** Whether any instance is known to have stored a tagged entry. */
  hasTaggedEntries = false;
  /** The channel of the bus, which the subscriber finds out. */
  channel = '';
  /** The version that was last fetched, for as long as the bus says of no newer one. */
  knownVersion: NamespaceVersion | undefined;
  /** How often `knownVersion` has been dropped. A fetch during which this grew may have missed the reason. */
  versionsForgotten = 0;
  private lastHead: { raw: unknown; version: NamespaceVersion } | undefined;

  constructor(readonly keys: Keyspace) {}

  /** The channel on which only this instance listens. */
  get ownChannel(): string {
    return `${this.keys.headChannel}:${this.instance}`;
  }

  /** Takes in the head as Redis gave it. */
  readHead(raw: unknown): NamespaceVersion | undefined {
    if (raw === this.lastHead?.raw) return this.lastHead?.version;
    const version = parseHead(raw);
    if (!version) return undefined;
    this.lastHead = { raw, version };
    if (version.epoch !== this.knownVersion?.epoch || version.stamp > this.knownVersion.stamp)
      this.knownVersion = undefined;
    this.highestStamp = version.epoch === this.epoch ? Math.max(this.highestStamp, version.stamp) : version.stamp;
    this.epoch = version.epoch;
    // The head ends with the longest life of a tagged entry.
    this.hasTaggedEntries ||= !(raw as string).endsWith(' 0');
    return version;
  }

  /** Notes that the version may have changed. */
  forgetVersion(): void {
    this.knownVersion = undefined;
    this.versionsForgotten++;
  }

  noteTaggedLife(ms: number): void {
    this.hasTaggedEntries = true;
    this.longestTaggedMs = Math.max(this.longestTaggedMs, Math.min(LONGEST_TAGGED_MS, Math.ceil(ms)));
  }
}

/**
 * Reads the namespace's head: "1", the epoch, the number of the last bus message, the stamp of the last tag
 * invalidation, and the longest life of a tagged entry. `undefined` if it is missing or unreadable.
 */
export function parseHead(raw: unknown): NamespaceVersion | undefined {
  const match = typeof raw === 'string' ? HEAD.exec(raw) : null;
  return match ? { epoch: match[1]!, stamp: Number(match[2]) } : undefined;
}

/**
 * This instance's estimate of Redis's time. Entries are dated on it, so that their age means the same everywhere and
 * no two app servers' clocks are ever compared.
 */
class RedisClock {
  private offset: number | undefined;

  now(): number {
    return this.at(performance.now());
  }

  /** Redis's time at a moment of `performance.now()`. */
  at(moment: number): number {
    return moment + (this.offset ?? 0);
  }

  /** Takes in that Redis said `redisMs` at some moment between `sentAt` and `receivedAt`. */
  adjust(redisMs: number, sentAt: number, receivedAt: number): void {
    const least = redisMs - receivedAt;
    const most = redisMs - sentAt;
    // A slow round trip says little, so the estimate moves only as far as it must.
    this.offset = Math.min(most, Math.max(least, this.offset ?? (least + most) / 2));
  }
}

/** The namespace that the options name, and the way to connect to it. It opens nothing yet. */
export function setUp(
  options: RedisTarget,
  environment: Environment,
  where: string,
): { namespace: Namespace; connector: Connector } {
  const { namespace } = options;
  if (namespace === undefined) {
    throw invalidOption(where, 'namespace', namespace, 'it is required with "redis", to keep apps apart');
  }
  const connector = new Connector(options, environment, where);
  return { namespace: new Namespace(new Keyspace(connector.keyPrefix, namespace, connector.database)), connector };
}
