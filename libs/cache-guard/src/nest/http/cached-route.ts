import type { CacheResult } from '../../core/model/cache-result.js';
import type { Policy } from '../../core/policy/policy.js';
import { isClientError } from '../../protection/client-errors.js';
import type { Snapshot } from '../../values/snapshot.js';
import type { Call } from '../decorators/decoration.js';
import type { CacheGuardApp } from '../discovery/app.js';
import type { HttpRequest, HttpResponse } from './messages.js';
import { applyMeta, type ResponseMeta } from './response-meta.js';
import { ResponseRecorder, type HandlerAccess, type RecordedRoute } from './response-recorder.js';
import { PendingResponse, type SerializedBody } from './response-sender.js';
import { SHARED } from './scope.js';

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

/** Serves one route from the cache, for `@Cacheable` and the interceptor alike. */
export class CachedRoute implements RecordedRoute {
  // By route, since two routes may serialise one entry by different schemas.
  private readonly bodies = new WeakMap<Snapshot, SerializedBody>();

  constructor(
    private readonly app: CacheGuardApp,
    private readonly policy: Policy,
    readonly access: HandlerAccess,
  ) {}

  /** The route's return value: synchronous for an L1 hit, else a Promise. `run` calls the handler. */
  respond(read: RouteRead, run: Call): unknown {
    const { cache } = this.app;
    const recorder = new ResponseRecorder(read.request, read.response, this);
    const loader = recorder.loaderOf(run);
    const result = cache.result(read.key, read.variant, this.policy, loader, read.args);
    if (!('then' in result)) {
      recorder.end();
      return this.finish(result, read);
    }
    return result.then(
      (loaded) => (this.endAfterWait(read, recorder) ? this.finish(loaded, read) : loaded.take()),
      (error: unknown) => {
        // A client error such as a 404 needs the cache headers too, above all `Cache-Control: private`.
        if (this.endAfterWait(read, recorder) && isClientError(error)) this.setCacheHeaders(read, 'MISS', 0);
        throw error;
      },
    );
  }

  isSent(response: HttpResponse): boolean {
    return this.app.sender.adapter.isHeadersSent(response);
  }

  // Start-up refuses @Res with a refresh, but a handler can reach its response in other ways, such as `request.res`.
  mayStoreMeta(): boolean {
    const { strategy, name } = this.policy;
    if (strategy === 'mutex') return true;
    const problem = 'it sets a status or header, which a background refresh could not do';
    this.app.cache.log.warnOnce(`notes of ${name}`, `"${name}" is not cached: ${problem}. Use strategy: 'mutex'.`);
    return false;
  }

  /** Ends the recording. False if the response bypasses the cache, or was sent during the load, as by a timeout. */
  private endAfterWait({ response }: RouteRead, recorder: ResponseRecorder): boolean {
    recorder.end();
    return !recorder.bypassed && !this.isSent(response);
  }

  private finish(result: CacheResult, read: RouteRead): unknown {
    const { sender } = this.app;
    const { request, response, sentDirectly } = read;
    if (result.notes) applyMeta(result.notes as ResponseMeta, response, sender);
    this.setCacheHeaders(read, result.status, result.ageMs);
    return sender.returnValueOf(new PendingResponse(request, result, this.bodies), response, sentDirectly);
  }

  private setCacheHeaders({ response, variant }: RouteRead, status: CacheResult['status'], ageMs: number): void {
    const { sender } = this.app;
    sender.setHeader(response, 'X-Cache', status);
    sender.setHeader(response, 'Age', `${Math.floor(ageMs / 1000)}`);
    if (variant !== SHARED) sender.setHeader(response, 'Cache-Control', keptPrivate(response));
  }
}

/** The route's own `Cache-Control` with `private` added, unless it already says who may store the response. */
function keptPrivate(response: HttpResponse): string {
  const own = response.getHeader('cache-control')?.toString();
  if (own === undefined) return 'private';
  return /\b(private|public|no-store)\b/i.test(own) ? own : `private, ${own}`;
}
