import { HttpStatus } from '@nestjs/common';
import { isObservable, lastValueFrom } from 'rxjs';
import type { CacheResult } from '../../core/model/cache-result.js';
import type { LoadContext } from '../../core/model/parent-load.js';
import type { Loader, RequestSource } from '../../core/model/request.js';
import type { Policy } from '../../core/policy/policy.js';
import { cacheStatusOf, type Explain, type Explanation } from '../../core/telemetry/explanation.js';
import type { BypassReason } from '../../core/telemetry/stats.js';
import { fingerprintOf } from '../../inputs/inputs.js';
import { unwatched, watchFields, type Undo } from '../../support/watch.js';
import { digest } from '../../values/digest.js';
import type { CacheGuardApp } from '../app.js';
import type { Call } from '../decorators/decoration.js';
import { untilAborted } from '../decorators/observables.js';
import type { EdgeRoute } from '../edge/edge.js';
import { onHeaderSet, onStatusSet, pendingCookies, setHeader } from '../internals/platforms.js';
import { inputText, requestSource } from '../internals/request-inputs.js';
import {
  forbidKeeping,
  hasDirective,
  hasLifetime,
  makePrivate,
  membersOf,
  onLifetimeSet,
  secondsIn,
  type Revise,
} from './cache-control.js';
import { isStream, type HttpRequest, type HttpResponse } from './messages.js';
import { PendingResponse, type KeptBodies } from './response-sender.js';
import { SHARED, type Scope } from './scope.js';
import type { ResponseMeta, StorageRules } from './storage-rules.js';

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

const THROWN: Answer = { status: 'MISS', ageMs: 0, isStandIn: false, snapshot: undefined };

/** Serves one route from the cache, for `@Cacheable` and the interceptor alike. */
export class CachedRoute {
  /** Each route has its own, since two routes may serialise one entry by different schemas. */
  private readonly bodies: KeptBodies = new WeakMap();

  constructor(
    readonly app: CacheGuardApp,
    readonly policy: Policy,
    readonly scope: Scope,
    readonly rules: StorageRules,
    private readonly edge?: EdgeRoute,
    /** How often Nest itself reads the query inside a load. */
    readonly queryReads = 0,
  ) {}

  /** The route's return value: synchronous for an L1 hit, else a Promise. `run` calls the handler. */
  respond(read: RouteRead, run: Call): unknown {
    const { key, args, request, response } = read;
    if (this.optsOut(response)) {
      this.keepPrivate(read, undefined);
      return this.bypass('response', response, () => run(args as unknown[]));
    }
    const { cache } = this.app;
    const recorder = new ResponseRecorder(this, request, response);
    const explain: Explain | undefined = cache.explains ? (explanation) => recorder.note(explanation) : undefined;
    const options = { request: recorder, explain, isRead: true };
    const result = cache.reader.result(key, this.variantOf(read), this.policy, recorder.loaderOf(run), args, options);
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
    cache.bypassed(this.policy, reason, cache.explains ? (why) => this.explain(response, why) : undefined);
    return run();
  }

  /** Whether the response's status or headers keep it out of the cache. `meta` is what the handler set. */
  optsOut(response: HttpResponse, meta?: ResponseMeta): boolean {
    const objection = this.rules.objection(response, meta);
    if (objection && this.rules.isDecorated) {
      const { name } = this.policy;
      this.app.cache.log.warnOnce(`response of ${name}`, `A response of "${name}" is not cached: ${objection}.`);
    }
    return objection !== undefined;
  }

  /** The scope's variant, with the headers that `Vary` names already. */
  private variantOf({ variant, request, response }: RouteRead): string {
    // What a handler reads from its request cannot be watched in a background refresh.
    const names = this.rules.variedBefore(response, this.rules.seesRequest && this.policy.strategy !== 'mutex');
    if (names.length === 0) return variant;
    const source = requestSource(request, this.app.cache.codec);
    return digest(`${variant} ${fingerprintOf([...new Set(names)].sort(), source)}`);
  }

  /** Ends the recording. False if the response bypasses the cache, or was sent during the load, as by a timeout. */
  private endAfterWait(read: RouteRead, recorder: ResponseRecorder): boolean {
    recorder.end();
    if (this.app.sender.isSent(read.response)) return false;
    if (!recorder.bypassed) return true;
    if (recorder.meta) this.keepPrivate(read, recorder.meta);
    this.explain(read.response, recorder.explanation);
    return false;
  }

  /** Gives the response the entry's status and headers and the cache's own, and hands the body to the sender. */
  private finish(result: CacheResult, read: RouteRead, recorder: ResponseRecorder): unknown {
    const { sender } = this.app;
    const { key, request, response, sentDirectly } = read;
    const stored = result.notes as ResponseMeta | undefined;
    this.edge?.observe(response, key, result);
    if (stored) {
      if (stored.status !== undefined) sender.adapter.status(response, stored.status);
      for (const [name, value] of stored.headers) {
        if (value === null) response.removeHeader(name);
        else setHeader(response, name, Array.isArray(value) ? [...value] : value);
      }
    }
    const reviseHeaders = this.setCacheHeaders(read, result, recorder.meta ?? stored);
    this.explain(response, recorder.explanation);
    const pending = new PendingResponse(request, result, this.bodies, reviseHeaders);
    return sender.returnValueOf(pending, response, sentDirectly);
  }

  /** Returns the function that corrects these headers, once interceptors further out have had their turn. */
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
   * Keeps a scoped response out of shared caches further on, unless the route itself says `public`. `isReplied` means
   * that the result goes to the adapter's `reply`, where the returned function is to be called.
   */
  private keepPrivate(read: RouteRead, meta: ResponseMeta | undefined, isReplied = false): Revise | undefined {
    const { response, variant } = read;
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

  /** `Cache-Status` lists caches from the origin outwards, so one that the app has passed on comes first. */
  private explain(response: HttpResponse, explanation: Explanation | undefined): void {
    if (!explanation || this.app.sender.isSent(response)) return;
    const members = [response.getHeader('cache-status') ?? [], cacheStatusOf(explanation)].flat();
    setHeader(response, 'Cache-Status', members.join(', '));
  }
}

/** Runs the handler on a miss, records the status and headers that it sets, and decides whether its result is stored. */
class ResponseRecorder implements RequestSource {
  /** The result is a stream, or has opted out: the cache adds nothing to the response. */
  bypassed = false;
  meta: ResponseMeta | undefined;
  /** How the read went, under the `explain` option. */
  explanation: Explanation | undefined;
  private readonly mayLackBody: boolean;

  constructor(
    private readonly route: CachedRoute,
    private request: HttpRequest | undefined,
    private response: HttpResponse | undefined,
  ) {
    // A handler that sees the request may leave out the body for HEAD.
    this.mayLackBody = route.rules.seesRequest && request?.method === 'HEAD';
  }

  /** Releases the request and response once they have their result. A load may still be running, or start later. */
  end(): void {
    this.request = this.response = undefined;
  }

  note(explanation: Explanation): void {
    this.explanation = explanation;
  }

  textOf(input: string, request = this.request): string | undefined {
    return request && inputText(request, input, this.route.app.cache.codec);
  }

  accepts(notes: unknown): boolean {
    return this.route.rules.accepts(notes as ResponseMeta, this.response);
  }

  mayLoadLater(notes: unknown): boolean {
    const meta = notes as ResponseMeta | undefined;
    return meta?.status === undefined && !meta?.headers.length;
  }

  /** The handler as a loader. The cache may keep it for refreshes, so only a private one holds on to the request. */
  loaderOf(run: Call): Loader {
    const { scope, queryReads } = this.route;
    const watched = scope.private && this.request;
    return (context, args) =>
      scope.load(watched ?? this.request, context, () => this.load(context, run, args), queryReads);
  }

  private async load(context: LoadContext, run: Call, args: readonly unknown[]): Promise<unknown> {
    const response = context.background ? undefined : this.response;
    const before = response && stateOf(response);
    const undos = response ? this.watchVaried(response, context) : [];
    let hasSetStatus = false;
    // A handler that chooses 201 for a POST changes nothing, since Nest has set that already.
    if (response?.statusCode === HttpStatus.CREATED) undos.push(onStatusSet(response, () => (hasSetStatus = true)));
    let returned: { result: unknown } | undefined;
    try {
      returned = { result: await lastResult(run(args as unknown[]), context) };
      this.bypassed = isStream(returned.result);
      return returned.result;
    } finally {
      for (const undo of undos) undo();
      const { rules } = this.route;
      const isStored = this.record(context, before) && rules.storesStatus(this.response, returned, hasSetStatus);
      if (!isStored) context.keepPrivate();
    }
  }

  /** A header that CORS or compression has named in `Vary` counts once the handler reads it, or names it too. */
  private watchVaried(response: HttpResponse, { recorder }: LoadContext): Undo[] {
    const { request, route } = this;
    // A private scope watches every header by itself.
    const names = route.scope.private ? [] : route.rules.variedByMiddleware(response);
    if (names.length === 0) return [];
    const count = (name: unknown): void => {
      const input = `header:${String(name)}`;
      if (names.includes(name as string)) recorder.add(input, () => unwatched(() => this.textOf(input, request)));
    };
    return [
      watchFields(request!.headers, { read: count, readAll: () => names.forEach(count) }),
      onHeaderSet(response, (_, name, value) => name === 'vary' && membersOf(value).forEach(count)),
    ];
  }

  /** Stores the response's status and headers with the entry; false if the result must not be shared. */
  private record(context: LoadContext, before: ResponseState | undefined): boolean {
    const { response, route } = this;
    const { app, policy, rules } = route;
    const isComplete = !this.bypassed && !this.mayLackBody;
    if (!before || !response || app.sender.isSent(response))
      return isComplete && (context.background || !rules.seesResponse);

    const meta = (this.meta = changesSince(before, response));
    this.bypassed ||= route.optsOut(response, meta);
    if (!isComplete || this.bypassed || before.cookies === undefined || cookiesOf(response) !== before.cookies)
      return false;
    if (!meta) return true;
    // Start-up refuses @Res with a refresh, but a handler can reach its response in other ways, such as `request.res`.
    if (policy.strategy !== 'mutex') {
      const problem = "it sets a status or header, which a background refresh could not do. Use strategy: 'mutex'";
      app.cache.log.warnOnce(`notes of ${policy.name}`, `"${policy.name}" is not cached: ${problem}.`);
      return false;
    }
    context.annotate(meta);
    for (const input of rules.variedBy(meta)) context.recorder.add(input, () => this.textOf(input));
    return true;
  }
}

/** A response before its handler ran, to compare with afterwards. */
interface ResponseState {
  readonly status: number;
  readonly headers: Map<string, string>;
  readonly cookies: string | undefined;
}

function stateOf(response: HttpResponse): ResponseState {
  const headers = new Map(Object.entries(response.getHeaders()).map(([name, value]) => [name, `${value}`]));
  return { status: response.statusCode, headers, cookies: cookiesOf(response) };
}

function changesSince(before: ResponseState, response: HttpResponse): ResponseMeta | undefined {
  const now = response.getHeaders();
  const headers = [...new Set([...before.headers.keys(), ...Object.keys(now)])]
    .filter((name) => `${now[name]}` !== `${before.headers.get(name)}`)
    .map((name): ResponseMeta['headers'][number] => [name, textOfHeader(now[name])]);
  if (response.statusCode !== before.status) return { status: response.statusCode, headers };
  return headers.length > 0 ? { headers } : undefined;
}

/** A copy of the header as it is sent. Node also takes values that JSON cannot carry, such as a BigInt or a Date. */
function textOfHeader(value: unknown): string | string[] | null {
  if (value === undefined || value === null) return null;
  return Array.isArray(value) ? value.map(String) : `${value as string}`;
}

/** The cookies that a response will set; undefined if they cannot be seen. */
function cookiesOf(response: HttpResponse): string | undefined {
  const pending = pendingCookies(response);
  return pending && `${response.getHeader('set-cookie')}\n${pending.length > 0 && JSON.stringify(pending)}`;
}

/** What Nest would send for a handler's result: of an Observable, the last value. */
export async function lastResult(returned: unknown, context: LoadContext): Promise<unknown> {
  const result = await returned;
  return isObservable(result) ? lastValueFrom(untilAborted(result, context.signal)) : result;
}
