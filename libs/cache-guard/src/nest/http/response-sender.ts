import { HttpStatus } from '@nestjs/common';
import type { AbstractHttpAdapter } from '@nestjs/core';
import type { CacheResult } from '../../core/model/cache-result.js';
import type { AsyncContext } from '../../inputs/async-context.js';
import { digest } from '../../values/digest.js';
import { replaceReply, type Reply } from '../internals/adapter-reply.js';
import type { Patches } from '../internals/patches.js';
import { express, Fastify, setHeader, type Payload, type Platform } from '../internals/platforms.js';
import { matchesEtag } from './etags.js';
import type { KeptBodies } from './kept-bodies.js';
import type { HttpRequest, HttpResponse } from './messages.js';

/** Node sends a shorter string in one write with the headers, and a shorter Buffer would pin a shared slab. */
export const LONGEST_TEXT = 4096;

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
  private readonly reply: Reply;
  // Not a property of the response: Express gives each one a hidden class of its own, which makes adding one slow.
  private readonly waiting = new WeakMap<HttpResponse, PendingResponse>();

  constructor(
    readonly adapter: AbstractHttpAdapter,
    private readonly patches: Patches,
    private readonly context: AsyncContext,
  ) {
    this.platform = { express, fastify: new Fastify(patches) }[adapter.getType()];
    const reply: Reply = (response, body, status) => {
      const pending = body instanceof PendingResponse ? body : this.waiting.get(response);
      const isCachedResponse = pending !== undefined && status === undefined;
      return isCachedResponse ? this.send(pending, response, body) : this.reply(response, body, status);
    };
    this.reply = replaceReply(adapter, reply, patches);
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
    const body = isEntry ? bodies.get(snapshot) : undefined;
    // For HEAD the platform drops the body itself. Given none, Fastify would put `Content-Length: 0` on a 304.
    const keepsBody = request.method === 'HEAD';
    if (body?.status === status && body.givenType === givenType) {
      if (this.applyEtag(request, response, body.etag) && !keepsBody) return this.reply(response, undefined);
      return platform!.send(response, body.payload, body.wasText, body.type);
    }

    const value = returned === pending ? result.take() : returned;
    // A `toJSON` may read the caller's context, and then the body is this caller's alone.
    return this.context.probing((isShareable) => {
      platform?.tap(response, (payload) => {
        if (!hasBody(response.statusCode)) return payload;
        const wasText = typeof payload === 'string';
        const etag = `W/"${digest(wasText ? payload : payload.toString('latin1'))}"`;
        const type = response.getHeader('content-type')?.toString();
        if (isEntry && isShareable())
          bodies.keep(snapshot, result.id, { payload: storable(payload), wasText, etag, type, status, givenType });
        return this.applyEtag(request, response, etag) && !keepsBody ? null : payload;
      });
      return this.reply(response, value);
    });
  }

  /** Sets the ETag, unless the app has, and makes the response a 304 if the client holds that version. */
  private applyEtag(request: HttpRequest, response: HttpResponse, etag: string): boolean {
    const own = response.getHeader('etag');
    if (own === undefined) setHeader(response, 'ETag', etag);
    const held = request.headers['if-none-match'];
    if (held === undefined || (request.method !== 'GET' && request.method !== 'HEAD')) return false;
    if (!matchesEtag(`${held}`, `${own ?? etag}`)) return false;
    this.adapter.status(response, HttpStatus.NOT_MODIFIED);
    response.removeHeader('content-type');
    return true;
  }
}

function hasBody(status: number): boolean {
  return status >= 200 && status < 300 && status !== HttpStatus.NO_CONTENT && status !== HttpStatus.RESET_CONTENT;
}

function storable(payload: Payload): Payload {
  return typeof payload === 'string' && payload.length <= LONGEST_TEXT ? payload : Buffer.from(payload);
}
