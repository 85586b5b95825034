import type { IncomingMessage, ServerResponse } from 'node:http';
import type { ApplicationConfig } from '@nestjs/core';
import type { Cache } from '../../core/cache.js';
import { keyOfId } from '../../core/model/cache-key.js';
import { cacheStatusOf } from '../../core/telemetry/explanation.js';
import type { Ignored } from '../http/neutral-names.js';
import { CallerWatch } from '../internals/caller-watch.js';
import { answerFirst, isOpenServer, type Responder } from '../internals/http-server.js';
import type { Patches } from '../internals/patches.js';
import { misuse } from '../misuse.js';
import { EdgeRoute, type EdgeDeclaration, type EdgeParts } from './edge-route.js';
import { FirstPasses } from './first-passes.js';
import { signatureOf } from './request-signature.js';
import { ResponseStore, type Variant } from './response-store.js';

/** Answers repeated requests to `edge` routes at the HTTP server. An app with no such route keeps its server untouched. */
export class Edge implements EdgeParts {
  readonly store: ResponseStore;
  readonly firstPasses = new FirstPasses();
  readonly watches = new WeakMap<IncomingMessage, CallerWatch>();
  private readonly routes: EdgeRoute[] = [];
  private readonly servers = new WeakSet<object>();
  private isStopped = false;

  constructor(
    readonly cache: Cache,
    readonly config: ApplicationConfig,
    readonly ignored: Ignored,
    private readonly patches: Patches,
  ) {
    this.store = new ResponseStore(cache, ignored);
  }

  add(declaration: EdgeDeclaration): EdgeRoute {
    const route = new EdgeRoute(declaration, this);
    this.routes.push(route);
    return route;
  }

  /** Throws for a guard that would be skipped. Call it once the app's routes and global guards are known. */
  start(server: unknown): void {
    for (const { guardProblem, declaration } of this.routes)
      if (guardProblem) throw misuse(declaration.where, guardProblem);
    if (this.cache.enabled && this.routes.some((route) => route.isOn)) this.serve(server);
  }

  serve(server: unknown): void {
    if (!isOpenServer(server) || this.servers.has(server)) return;
    this.servers.add(server);
    this.patches.apply(() => answerFirst(server, this.respond));
  }

  /** Leaves every later request to the app. */
  stop(): void {
    this.isStopped = true;
  }

  private readonly respond: Responder = (request, response) => {
    if (this.isStopped) return undefined;
    const match = this.store.find(request.url!, request);
    const isOn = match?.variant.origin.isOn;
    const send = isOn && !match.isNewShape ? this.answer(match.variant, request, response) : undefined;
    if (!send && request.method === 'GET' && ((isOn && match.isNewShape) || this.isSecondPass(request))) {
      // A watch must begin before any middleware, when the route is not known, and is too slow for every request.
      this.watches.set(request, new CallerWatch(request, response));
    }
    return send;
  };

  private isSecondPass(request: IncomingMessage): boolean {
    const isAwaited = this.firstPasses.awaits(request.url!) && signatureOf(request, [], this.ignored) !== undefined;
    if (isAwaited) this.firstPasses.endWait(request.url!);
    return isAwaited;
  }

  private answer(variant: Variant, request: IncomingMessage, response: ServerResponse): ReturnType<Responder> {
    if (!variant.response.answers(request)) return undefined;
    const entry = this.cache.hit(variant.entryId, variant.origin.policy);
    if (!entry) return undefined;
    const now = this.cache.clock.now();
    const status = this.cache.explains
      ? cacheStatusOf({ tier: 'edge', ttlMs: entry.freshUntil - now, key: keyOfId(variant.entryId) })
      : undefined;
    return () => variant.response.send(request, response, now - entry.bornAt, status);
  }
}
