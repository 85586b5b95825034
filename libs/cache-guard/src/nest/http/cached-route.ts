import type { CacheResult } from '../../core/model/cache-result.js';
import { isClientError } from '../../protection/client-errors.js';
import type { Policy } from '../../core/policy/policy.js';
import type { Snapshot } from '../../values/snapshot.js';
import type { CacheGuardApp } from '../discovery/app.js';
import type { Call } from '../decorators/decoration.js';
import { SHARED } from './scope.js';
import type { HttpRequest, HttpResponse } from './messages.js';
import { applyNotes, type Notes } from './response-meta.js';
import { Pending, type Body } from './response-sender.js';
import { Visit, type Reach, type VisitedRoute } from './response-recorder.js';

/** One request's question to the cache. */
interface RouteRead {
  readonly key: string;
  readonly variant: string;
  readonly args: readonly unknown[];
  readonly request: HttpRequest;
  readonly response: HttpResponse;
  /** No interceptor or decorator will look at the result, so a hit needs no copy of the value. */
  readonly unseen: boolean;
}

/** Answers the requests of one route from the cache, for `@Cacheable` and the interceptor alike. */
export class CachedRoute implements VisitedRoute {
  // By route, since two routes may serialise one entry by different schemas.
  private readonly bodies = new WeakMap<Snapshot, Body>();

  constructor(
    private readonly app: CacheGuardApp,
    private readonly policy: Policy,
    readonly reach: Reach,
  ) {}

  /** What the route returns: at once for a hit in memory, else as a Promise. `run` calls the handler. */
  answer(read: RouteRead, run: Call): unknown {
    const { cache } = this.app;
    const visit = new Visit(read.request, read.response, this);
    const loader = visit.loaderOf(run);
    const answer = cache.answer(read.key, read.variant, this.policy, loader, read.args);
    if (!('then' in answer)) {
      visit.end();
      return this.finish(answer, read);
    }
    return answer.then(
      (loaded) => (this.endAfterWait(read, visit) ? this.finish(loaded, read) : loaded.take()),
      (error: unknown) => {
        // A 404 is an answer too, and as private as any other.
        if (this.endAfterWait(read, visit) && isClientError(error)) this.stamp(read, 'MISS', 0);
        throw error;
      },
    );
  }

  isSent(response: HttpResponse): boolean {
    return this.app.replies.adapter.isHeadersSent(response);
  }

  // Start-up refuses @Res with a refresh, but a handler can reach its response in other ways, such as `request.res`.
  mayKeepNotes(): boolean {
    const { strategy, name } = this.policy;
    if (strategy === 'mutex') return true;
    const problem = 'it sets a status or header, which a background refresh could not do';
    this.app.cache.log.warnOnce(`notes of ${name}`, `"${name}" is not cached: ${problem}. Use strategy: 'mutex'.`);
    return false;
  }

  /** Whether the response is still the cache's to mark: during a slow load, a timeout may have answered it. */
  private endAfterWait({ response }: RouteRead, visit: Visit): boolean {
    visit.end();
    return !visit.untouched && !this.isSent(response);
  }

  private finish(answer: CacheResult, read: RouteRead): unknown {
    const { replies } = this.app;
    const { request, response, unseen } = read;
    if (answer.notes) applyNotes(answer.notes as Notes, response, replies);
    this.stamp(read, answer.status, answer.ageMs);
    return replies.resultOf(new Pending(request, answer, this.bodies), response, unseen);
  }

  private stamp({ response, variant }: RouteRead, status: CacheResult['status'], ageMs: number): void {
    const { replies } = this.app;
    replies.setHeader(response, 'X-Cache', status);
    replies.setHeader(response, 'Age', `${Math.floor(ageMs / 1000)}`);
    if (variant !== SHARED) replies.setHeader(response, 'Cache-Control', keptPrivate(response));
  }
}

/** The route's own `Cache-Control` with `private` added, unless it already says who may store the response. */
function keptPrivate(response: HttpResponse): string {
  const own = response.getHeader('cache-control')?.toString();
  if (own === undefined) return 'private';
  return /\b(private|public|no-store)\b/i.test(own) ? own : `private, ${own}`;
}
