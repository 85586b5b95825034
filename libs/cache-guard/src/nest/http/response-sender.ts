import { HttpStatus } from '@nestjs/common';
import type { AbstractHttpAdapter } from '@nestjs/core';
import type { Cache } from '../../core/cache.js';
import type { CacheResult } from '../../core/model/cache-result.js';
import type { Attachment } from '../../core/tiers/local-tier.js';
import { intercept } from '../../support/intercept.js';
import { digest } from '../../values/digest.js';
import type { Snapshot } from '../../values/snapshot.js';
import type { Patches } from '../internals/patches.js';
import { platformOf, setHeader, type Payload, type Platform } from '../internals/platforms.js';
import { matchesEtag, type HeaderValue, type HttpRequest, type HttpResponse } from './messages.js';

/** Node sends a shorter string in one write with the headers, and a shorter Buffer would pin a shared slab. */
export const LONGEST_TEXT = 4096;
/** About what a body's record, its ETag and its places in the maps take. */
const RECORD_BYTES = 800;

/** The body that Express or Fastify serialised from one entry. */
interface Body {
  readonly payload: Payload;
  readonly wasText: boolean;
  readonly etag: string;
  readonly type: string | undefined;
  /** What the serialiser was given besides the value. */
  readonly status: number;
  readonly givenType: HeaderValue | undefined;
}

/** The bodies of one route, kept for later hits. L1 counts their bytes, and releases each with its entry. */
export type KeptBodies = WeakMap<Snapshot, Attachment & { readonly body: Body }>;

/** A cache result on its way to the adapter. A route returns it in place of the value if no other code sees it. */
export class PendingResponse {
  constructor(
    readonly request: HttpRequest,
    readonly result: CacheResult,
    readonly bodies: KeptBodies,
    readonly reviseHeaders: () => void,
  ) {}
}

/** Sends cached responses: each entry is serialised and hashed once, by the app's own platform, and then reused. */
export class ResponseSender {
  private readonly platform: Platform | undefined;
  /** The adapter's own `reply`, through which Nest sends what a route returns. */
  private readonly reply: (response: HttpResponse, body: unknown) => unknown;
  // Not a property of the response: Express gives each one a hidden class of its own, which makes adding one slow.
  private readonly waiting = new WeakMap<HttpResponse, PendingResponse>();

  constructor(
    readonly adapter: AbstractHttpAdapter,
    private readonly patches: Patches,
    private readonly cache: Cache,
  ) {
    this.platform = platformOf(adapter.getType(), patches);
    this.reply = adapter.reply.bind(adapter);
    patches.apply(() =>
      intercept(adapter, 'reply', (reply, [response, body, status]) => {
        const pending = body instanceof PendingResponse ? body : this.waiting.get(response);
        // Only exception filters give a status.
        return pending && status === undefined ? this.send(pending, response, body) : reply();
      }),
    );
  }

  /** The route's return value. `sentDirectly` means that no interceptor or decorator will see it. */
  returnValueOf(pending: PendingResponse, response: HttpResponse, sentDirectly: boolean): unknown {
    // The adapter's own `reply` would not know a PendingResponse.
    if (this.patches.isClosed) return pending.result.take();
    if (sentDirectly && pending.result.snapshot) return pending;
    const value = pending.result.take();
    this.waiting.set(response, pending);
    return value;
  }

  isSent(response: HttpResponse): boolean {
    return this.adapter.isHeadersSent(response);
  }

  /** Whether code of the app could still set a header once the adapter has the response. */
  hasHooks(response: HttpResponse): boolean {
    return this.platform?.hasHooks(response) ?? true;
  }

  private send(pending: PendingResponse, response: HttpResponse, returned: unknown): unknown {
    const { request, result, bodies } = pending;
    const { platform } = this;
    const { snapshot } = result;
    if (returned !== pending) pending.reviseHeaders();
    const status = response.statusCode;
    const givenType = response.getHeader('content-type');
    const isEntry =
      snapshot && platform?.isRepeatable(response) && (returned === pending || snapshot.matches(returned));
    const body = isEntry ? bodies.get(snapshot)?.body : undefined;
    if (body?.status === status && body.givenType === givenType) {
      if (this.applyEtag(request, response, body.etag)) return this.reply(response, undefined);
      return platform!.send(response, body.payload, body.wasText, body.type);
    }

    const value = returned === pending ? result.take() : returned;
    // A `toJSON` may read the caller's context, and then the body is this caller's alone.
    return this.cache.context.probing((isShareable) => {
      platform?.tap(response, (payload) => {
        if (!hasBody(response.statusCode)) return payload;
        const wasText = typeof payload === 'string';
        const etag = `W/"${digest(wasText ? payload : payload.toString('latin1'))}"`;
        const type = response.getHeader('content-type')?.toString();
        if (isEntry && isShareable()) {
          const kept = wasText && payload.length <= LONGEST_TEXT ? payload : Buffer.from(payload);
          this.keep(bodies, snapshot, result.id, { payload: kept, wasText, etag, type, status, givenType });
        }
        return this.applyEtag(request, response, etag) ? null : payload;
      });
      return this.reply(response, value);
    });
  }

  /** Keeps a body if L1 has room. The body of an entry that is not in L1 serves only the callers who share it now. */
  private keep(bodies: KeptBodies, snapshot: Snapshot, entryId: string | undefined, body: Body): void {
    const { local: memory } = this.cache;
    // A string may take two bytes for each character.
    const bytes = RECORD_BYTES + body.payload.length * (typeof body.payload === 'string' ? 2 : 1);
    const kept = { body, bytes, release: () => void bodies.delete(snapshot) };
    const isHeld = entryId !== undefined && memory.peek(entryId)?.snapshot === snapshot;
    if (!isHeld || memory.attach(entryId, kept, bodies.get(snapshot))) bodies.set(snapshot, kept);
  }

  /** Sets the ETag, unless the app has, and makes a 304 if the client holds that version. True to send no body. */
  private applyEtag({ headers, method }: HttpRequest, response: HttpResponse, etag: string): boolean {
    const own = response.getHeader('etag');
    if (own === undefined) setHeader(response, 'ETag', etag);
    const held = headers['if-none-match'];
    if (held === undefined || (method !== 'GET' && method !== 'HEAD')) return false;
    if (!matchesEtag(`${held}`, `${own ?? etag}`)) return false;
    this.adapter.status(response, HttpStatus.NOT_MODIFIED);
    response.removeHeader('content-type');
    // For HEAD the platform drops the body itself. Given none, Fastify would put `Content-Length: 0` on the 304.
    return method === 'GET';
  }
}

function hasBody(status: number): boolean {
  return status >= 200 && status < 300 && status !== HttpStatus.NO_CONTENT && status !== HttpStatus.RESET_CONTENT;
}
