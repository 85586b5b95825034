import type { CacheKey } from '../../core/model/cache-key.js';
import type { NamespaceVersion } from '../../core/model/dependencies.js';
import type { Claim, Reply } from '../../core/tiers/shared-tier.js';
import { sendInChunks } from '../connection/chunks.js';
import type { Connection } from '../connection/connection.js';
import { isReplyError } from '../connection/errors.js';
import { CLAIM } from './lease-scripts.js';
import type { Grant, Leases } from './leases.js';

/** One entry's part in a claim. */
export interface Claimed {
  readonly connection: Connection;
  readonly cacheKey: CacheKey;
  readonly key: string;
  readonly token: string;
  readonly claim: Claim;
  /** Its reply from {@link CLAIM}, if one came. */
  granted: string | number | undefined;
}

/** Asks for leases beside a read, and hands those that are granted to {@link Leases}. */
export class Claims {
  constructor(private readonly leases: Leases) {}

  /** Sends the claims now, and notes each one's reply in it. They share a slot where they must. Never rejects. */
  send(connection: Connection, token: string, claims: readonly Claimed[]): Promise<unknown> {
    return sendInChunks(claims, (some) => this.sendSome(connection, token, some));
  }

  /** What a claim gives its caller, who found the entry `replaces` beside it. */
  take(claimed: Claimed, replaces: string, version: NamespaceVersion): Reply['lease'] {
    const { granted } = claimed;
    if (isGranted(granted)) return this.leases.hold(claimed.connection, grantOf(claimed, replaces), version);
    return granted === -1 ? undefined : (granted as number | undefined);
  }

  /** Gives back what a claim was granted, where its read could not be completed. */
  abandon(claimed: Claimed): void {
    if (isGranted(claimed.granted)) this.leases.release(claimed.connection, grantOf(claimed, ''));
  }

  private async sendSome(connection: Connection, token: string, claims: readonly Claimed[]): Promise<never[]> {
    const args = [token];
    if (claims.some(({ claim }) => claim.replaces !== undefined || claim.force)) {
      args.push(claims.map(({ claim }) => `${claim.replaces ?? ''} ${claim.force ? 'f' : ''};`).join(''));
    }
    const keys: string[] = [];
    const keysOfEach = claims.map((claimed) => this.leases.keysOf(claimed));
    for (let kind = 0; kind < 3; kind++) for (const own of keysOfEach) keys.push(own[kind]!);
    try {
      const reply = await connection.run(CLAIM, { keys, args });
      claims.forEach((claimed, at) => (claimed.granted = Array.isArray(reply) ? reply[at] : 0));
    } catch (error) {
      if (!isReplyError(error)) for (const claimed of claims) this.leases.orphan(grantOf(claimed, ''));
    }
    return [];
  }
}

function grantOf({ cacheKey, key, token, granted }: Claimed, replaces: string): Grant {
  return { cacheKey, key, token, generation: typeof granted === 'string' ? granted : token, replaces };
}

function isGranted(reply: Claimed['granted']): boolean {
  return reply === 1 || typeof reply === 'string';
}
