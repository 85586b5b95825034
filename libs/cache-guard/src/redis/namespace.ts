import type { NamespaceVersion } from '../core/model/dependencies.js';
import { KnownCode } from '../core/tiers/shared-tier.js';
import { hasTaggedLife, parseHead } from './head.js';
import { type Keyspace, newToken } from './keyspace.js';
import { RedisClock } from './redis-clock.js';

/** Stands for 'never' where Lua needs a number: about three hundred years. */
const LONGEST_TAGGED_MS = 1e13;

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
  /** The serial of this instance's last announcement that Redis acknowledged. */
  serial = 0;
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
    this.hasTaggedEntries ||= hasTaggedLife(raw as string);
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
