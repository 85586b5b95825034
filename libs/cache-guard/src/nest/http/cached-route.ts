import type { CacheResult } from '../../core/model/cache-result.js';
import type { Policy } from '../../core/policy/policy.js';
import { cacheStatusOf, type Explain, type Explanation } from '../../core/telemetry/explanation.js';
import type { BypassReason } from '../../core/telemetry/stats.js';
import { fingerprintOf } from '../../inputs/inputs.js';
import { digest } from '../../values/digest.js';
import type { CacheGuardApp } from '../app.js';
import type { Call } from '../decorators/decoration.js';
import type { EdgeRoute } from '../edge/edge-route.js';
import { setHeader } from '../internals/platforms.js';
import { inputText, requestSource } from '../internals/request-inputs.js';
import {
  forbidKeeping,
  hasDirective,
  hasLifetime,
  makePrivate,
  onLifetimeSet,
  secondsIn,
  type Revise,
} from './cache-control.js';
import { KeptBodies } from './kept-bodies.js';
import type { HttpRequest, HttpResponse } from './messages.js';
import { applyMeta, type ResponseMeta } from './response-meta.js';
import { ResponseRecorder, type HandlerAccess, type RecordedRoute } from './response-recorder.js';
import { PendingResponse } from './response-sender.js';
import { SHARED, type Scope } from './scope.js';
import type { StorageRules } from './storage-rules.js';

/** The cache read for one request. */
interface RouteRead {
  readonly key: string;
  readonly variant: string;
  readonly args: readonly unknown[];
  readonly request: HttpRequest;
  readonly response: HttpResponse;
  /** No interceptor or decorator will look at the result, so a hit needs no copy of the value. */
  readonly sentDirectly: boolean;
}

/** What the headers say of a result. */
type Answer = Pick<CacheResult, 'status' | 'ageMs' | 'isStandIn' | 'snapshot'>;

const THROWN: Answer = { status: 'MISS', ageMs: 0, snapshot: undefined };

/** Serves one route from the cache, for `@Cacheable` and the interceptor alike. */
export class CachedRoute implements RecordedRoute {
  private readonly bodies: KeptBodies;

  constructor(
    private readonly app: CacheGuardApp,
    private readonly policy: Policy,
    readonly scope: Scope,
    readonly access: HandlerAccess,
    readonly rules: StorageRules,
    private readonly edge?: EdgeRoute,
    readonly queryReads = 0,
  ) {
    this.bodies = new KeptBodies(app.cache.memory);
  }

  /** The route's return value: synchronous for an L1 hit, else a Promise. `run` calls the handler. */
  respond(read: RouteRead, run: Call): unknown {
    const { key, args, request, response } = read;
    if (this.optsOut(response)) {
      this.keepPrivate(read, undefined);
      return this.bypass('response', response, () => run(args as unknown[]));
    }
    const recorder = new ResponseRecorder(request, response, this);
    const loader = recorder.loaderOf(run);
    const { cache } = this.app;
    const explain: Explain | undefined = cache.explains ? (explanation) => recorder.note(explanation) : undefined;
    const options = { request: recorder, explain, isRead: true };
    const result = cache.result(key, this.variantOf(read), this.policy, loader, args, options);
    if (!('then' in result)) {
      recorder.end();
      return this.finish(result, read, recorder);
    }
    return result.then(
      (loaded) => (this.endAfterWait(read, recorder) ? this.finish(loaded, read, recorder) : loaded.take()),
      (error: unknown) => {
        if (!this.endAfterWait(read, recorder)) throw error;
        // A client error such as a 404 needs the cache headers too, above all `Cache-Control: private`.
        if (this.policy.classify(error) !== 'failure') this.setCacheHeaders(read, THROWN, recorder.meta);
        this.explain(response, recorder.explanation);
        throw error;
      },
    );
  }

  /** Runs the handler for a request that does not use the cache. */
  bypass(reason: BypassReason, response: HttpResponse, run: () => unknown): unknown {
    const { cache } = this.app;
    cache.bypassed(
      this.policy,
      reason,
      cache.explains ? (explanation) => this.explain(response, explanation) : undefined,
    );
    return run();
  }

  isSent(response: HttpResponse): boolean {
    return this.app.sender.adapter.isHeadersSent(response);
  }

  optsOut(response: HttpResponse, meta?: ResponseMeta): boolean {
    const objection = this.rules.objection(response, meta);
    if (objection && this.rules.isChosen) {
      const { name } = this.policy;
      this.app.cache.log.warnOnce(`response of ${name}`, `A response of "${name}" is not cached: ${objection}.`);
    }
    return objection !== undefined;
  }

  textOf(request: HttpRequest, input: string): string | undefined {
    return inputText(request, input, this.app.cache.codec);
  }

  // Start-up refuses @Res with a refresh, but a handler can reach its response in other ways, such as `request.res`.
  mayStoreMeta(): boolean {
    const { strategy, name } = this.policy;
    if (strategy === 'mutex') return true;
    const problem = 'it sets a status or header, which a background refresh could not do';
    this.app.cache.log.warnOnce(`notes of ${name}`, `"${name}" is not cached: ${problem}. Use strategy: 'mutex'.`);
    return false;
  }

  /** The scope's variant, with the headers that `Vary` names already. */
  private variantOf({ variant, request, response }: RouteRead): string {
    // What a handler reads from its request cannot be watched in a background refresh.
    const names = this.rules.variedBefore(response, this.access.request && this.policy.strategy !== 'mutex');
    if (names.length === 0) return variant;
    const source = requestSource(request, this.app.cache.codec);
    return digest(`${variant} ${fingerprintOf([...new Set(names)].sort(), source)}`);
  }

  /** Ends the recording. False if the response bypasses the cache, or was sent during the load, as by a timeout. */
  private endAfterWait(read: RouteRead, recorder: ResponseRecorder): boolean {
    recorder.end();
    if (this.isSent(read.response)) return false;
    if (recorder.bypassed && recorder.meta) this.keepPrivate(read, recorder.meta);
    if (recorder.bypassed) this.explain(read.response, recorder.explanation);
    return !recorder.bypassed;
  }

  /** The header lists caches from the origin outwards, so one that the app has passed on comes first. */
  private explain(response: HttpResponse, explanation: Explanation | undefined): void {
    if (!explanation || this.isSent(response)) return;
    const members = [response.getHeader('cache-status') ?? [], cacheStatusOf(explanation)].flat();
    setHeader(response, 'Cache-Status', members.join(', '));
  }

  private finish(result: CacheResult, read: RouteRead, recorder: ResponseRecorder): unknown {
    const { sender } = this.app;
    const { key, request, response, sentDirectly } = read;
    this.edge?.observe(response, key, result);
    if (result.notes) applyMeta(result.notes as ResponseMeta, response, sender);
    const reviseHeaders = this.setCacheHeaders(read, result, recorder.meta ?? (result.notes as ResponseMeta));
    this.explain(response, recorder.explanation);
    const pending = new PendingResponse(request, result, this.bodies, reviseHeaders);
    return sender.returnValueOf(pending, response, sentDirectly);
  }

  /** Returns the function that sets them right again, once interceptors further out have had their turn. */
  private setCacheHeaders(read: RouteRead, answer: Answer, meta: ResponseMeta | undefined): () => void {
    const { response, variant } = read;
    setHeader(response, 'X-Cache', answer.status);
    // A stale value or a fallback is good enough only for now.
    const isForNow = answer.status === 'STALE' || answer.isStandIn;
    if (isForNow) forbidKeeping(response, variant === SHARED ? 'no-store' : 'private, no-store');
    const isReplied = this.rules.sendsResult && answer.snapshot !== undefined;
    const keepPrivate = isForNow ? undefined : this.keepPrivate(read, meta, isReplied);
    // To a CDN we are the origin, so our time does not use up the route's lifetime. An `Age` from upstream goes on.
    const upstreamAge = response.getHeader('age');
    const omitsAge = (): boolean => upstreamAge === undefined && hasLifetime(response);
    if (!omitsAge()) setHeader(response, 'Age', `${secondsIn(upstreamAge) + Math.floor(answer.ageMs / 1000)}`);
    return () => {
      keepPrivate?.(response);
      if (omitsAge()) response.removeHeader('age');
    };
  }

  /**
   * Keeps a scoped response out of shared caches further on. Only the route itself can let them have it. `isReplied`
   * means that the result goes to the adapter's `reply`, where the returned function is to be called.
   */
  private keepPrivate(
    { response, variant }: RouteRead,
    meta: ResponseMeta | undefined,
    isReplied = false,
  ): Revise | undefined {
    if (variant === SHARED) return undefined;
    const isOwn = (name: string): boolean => this.rules.isOwn(name, meta);
    if (isOwn('cache-control') && hasDirective(response.getHeader('cache-control'), 'public')) return undefined;
    const revise: Revise = (target) => makePrivate(target, isOwn);
    revise(response);
    // Listening slows a hit, so it is only for code that runs later than `reply` or in its place.
    if (isReplied && !this.app.sender.hasHooks(response)) return revise;
    onLifetimeSet(response, revise);
    return undefined;
  }
}
