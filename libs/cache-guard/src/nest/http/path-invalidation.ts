import { unescape } from 'node:querystring';
import { catchError, concatMap, share, type Observable } from 'rxjs';
import type { Cache } from '../../core/cache.js';
import { isClientError } from '../../protection/client-errors.js';
import { messageOf } from '../../support/errors.js';
import { digest } from '../../values/digest.js';
import { decorationsOf } from '../decorators/decoration.js';
import { sendsOwnResponse } from '../internals/extra-params.js';
import type { MethodInfo } from '../internals/method-info.js';
import { onResponseClose } from '../internals/platforms.js';
import { describeRoute } from '../internals/route-metadata.js';
import { isStream, urlOf, type HttpRequest, type HttpResponse } from './messages.js';

/** Has a route's unsafe requests invalidate their path, `Location` and `Content-Location` (RFC 9111, 4.4). */
export class PathInvalidation {
  private readonly isSearch: boolean;
  private readonly isSse: boolean;
  private readonly endsLater: boolean;

  constructor(
    private readonly cache: Cache,
    info: MethodInfo,
  ) {
    const decorations = decorationsOf(info.type.prototype);
    this.isSearch = decorations.some(({ name, decorator }) => name === info.name && decorator === 'Cacheable');
    this.isSse = describeRoute(info).isSse;
    this.endsLater = this.isSse || sendsOwnResponse(info);
  }

  /** The handler's results, each but a stream held back until the invalidation is done. */
  around(request: HttpRequest, response: HttpResponse, results: Observable<unknown>): Observable<unknown> {
    if (this.isSearch) return results;
    let done: string[] = [];
    const invalidate = (): Promise<void> => this.invalidate((done = tagsOf(request, response)));
    // For a `Location` that is set further out, and a handler that goes on writing after it has returned.
    onResponseClose(response, () => {
      if (response.statusCode >= 400 && response.statusCode < 500) return;
      void this.invalidate(tagsOf(request, response).filter((tag) => this.endsLater || !done.includes(tag)));
    });
    if (this.isSse) return results;
    return results.pipe(
      concatMap(async (result) => {
        const invalidated = invalidate();
        // A stream that fails before the platform listens to it can end the process.
        if (!isStream(result)) await invalidated;
        return result;
      }),
      catchError(async (error: unknown) => {
        // A handler that failed may have written; one that refused the request has not.
        if (!isClientError(error)) await invalidate();
        throw error;
      }),
      // The write goes on when its client has gone or a timeout has answered, and must still invalidate.
      share({ resetOnRefCountZero: false }),
    );
  }

  /** Never rejects: the write has happened, and its response must say so. */
  private async invalidate(tags: string[]): Promise<void> {
    try {
      await this.cache.invalidate('tag', tags);
    } catch (error) {
      this.cache.log.warnOnce('path invalidation', `A write could not invalidate its path: ${messageOf(error)}`);
    }
  }
}

function tagsOf(request: HttpRequest, response: HttpResponse): string[] {
  const url = urlOf(request);
  const tags = new Set([pathTag(url)]);
  const base = `http://${request.hostname}${url}`;
  for (const name of ['location', 'content-location']) {
    const target = response.getHeader(name)?.toString();
    if (target === undefined || !URL.canParse(target, base)) continue;
    const { hostname, pathname } = new URL(target, base);
    const ownHosts = `${request.hostname},${request.headers['x-forwarded-host']}`.toLowerCase().split(/[\s,:]+/);
    if (ownHosts.includes(hostname) || !URL.canParse(target)) tags.add(pathTag(pathname));
  }
  return [...tags];
}

/** The tag of the interceptor's entries for a URL's path. It is hashed, since a path may hold a token. */
export function pathTag(url: string): string {
  const end = url.indexOf('?');
  const path = end === -1 ? url : url.slice(0, end);
  // Routers take several spellings of a path for one. A tag that is too wide costs only a miss.
  const plain = (path.includes('%') ? unescape(path) : path).toLowerCase();
  return `http-path:${digest(plain.endsWith('/') ? plain.slice(0, -1) : plain)}`;
}
