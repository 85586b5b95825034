import type { IncomingMessage, ServerResponse } from 'node:http';
import type { ApplicationConfig } from '@nestjs/core';
import type { Cache } from '../../core/cache.js';
import type { Ignored } from '../http/ignored.js';
import { answerFirst, isOpenServer } from '../internals/http-server.js';
import type { Patches } from '../internals/patches.js';
import { misuse } from '../misuse.js';
import { EdgeRoute, type EdgeDeclaration, type EdgeParts } from './edge-route.js';
import { FirstPasses } from './first-passes.js';
import { ResponseStore } from './response-store.js';

/** Answers repeated requests to `edge` routes at the HTTP server. An app with no such route keeps its server untouched. */
export class Edge implements EdgeParts {
  readonly store: ResponseStore;
  readonly firstPasses = new FirstPasses();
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
    this.patches.apply(() => answerFirst(server, (request, response) => this.answer(request, response)));
  }

  /** Leaves every later request to the app. */
  stop(): void {
    this.isStopped = true;
  }

  private answer(request: IncomingMessage, response: ServerResponse): boolean {
    const variant = this.store.find(request);
    if (!variant || this.isStopped || !variant.origin.isOn || !variant.response.answers(request)) return false;
    const entry = this.cache.hit(variant.entryId, variant.origin.policy);
    if (entry) variant.response.send(request, response, this.cache.clock.now() - entry.bornAt);
    return entry !== undefined;
  }
}
