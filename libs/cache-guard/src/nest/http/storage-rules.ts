import { HttpStatus } from '@nestjs/common';
import type { Inputs } from '../../inputs/inputs.js';
import { PARAM, takes, type MethodInfo } from '../internals/method-info.js';
import { describeRoute, type RouteInfo } from '../internals/route-metadata.js';
import { hasDirective, hasLifetime, isPassing, isStaleAtOnce, membersOf } from './cache-control.js';
import type { HeaderValue, HttpResponse } from './messages.js';

/** The statuses that may be stored though nobody gave them a lifetime (RFC 9110, 15.1). A thrown 404 is the core's matter. */
const STORED_BY_DEFAULT = [200, 203, 204, 300, 301, 308];
/** CORS and compression name these, and do their work anew on every hit. */
const VARIED_BY_MIDDLEWARE = /^(origin|accept-encoding|access-control-request-.*)$/;
const METRICS_TYPE = /openmetrics|version=0\.0\.4/;
const NO_NAMES: readonly string[] = [];

type Header = HeaderValue | null | undefined;

/** The status and headers that a handler set, stored as JSON with the entry. `null` removes a header. */
export interface ResponseMeta {
  status?: number;
  headers: [name: string, value: HeaderValue | null][];
  /** What the result depends on beyond its variant. */
  inputs?: Inputs;
}

/** Which of one route's responses may be stored, by their status and headers (RFC 9111, 3). */
export class StorageRules {
  /** The result is the body, and goes to no template or redirect. */
  readonly sendsResult: boolean;
  /** Whether the handler can get at its request, and at its response. */
  readonly seesRequest: boolean;
  readonly seesResponse: boolean;
  /** The route has `@Cacheable`, so its author asked for this cache. The interceptor has to be more careful. */
  readonly isDecorated: boolean;
  private readonly isPublic: boolean;
  private readonly declared: RouteInfo;
  /** The request headers that are among the handler's arguments. `undefined` stands for all. */
  private readonly takenHeaders: unknown[];

  /** `seesAll` means that the handler can get at both request and response, whatever its parameters are. */
  constructor(
    info: MethodInfo,
    { isPublic, isDecorated, seesAll }: { isPublic: boolean; isDecorated: boolean; seesAll: boolean },
  ) {
    this.isPublic = isPublic;
    this.isDecorated = isDecorated;
    this.declared = describeRoute(info);
    this.sendsResult = this.declared.sendsResult;
    this.seesResponse = seesAll || takes(info, PARAM.response);
    this.seesRequest = this.seesResponse || takes(info, PARAM.request);
    const headers = info.params.filter(({ type }) => type === PARAM.header);
    this.takenHeaders = headers.map(({ data }) => (data ? `${data}`.toLowerCase() : undefined));
  }

  /** Whether a header comes from the route itself, and not from middleware. `meta` is what its handler has set. */
  isOwn(name: string, meta: ResponseMeta | undefined): boolean {
    return this.declared.headers.get(name) !== undefined || headerIn(meta, name) !== undefined;
  }

  /** What keeps the response, as it is now, out of the cache. `meta` is what its handler has set. */
  objection(response: HttpResponse, meta?: ResponseMeta): string | undefined {
    const control = response.getHeader('cache-control');
    // Middleware that says `no-store` on everything speaks to browsers, and does not undo a `@Cacheable`.
    const isOwn = !this.isDecorated || this.isOwn('cache-control', meta);
    const objection = this.objectionTo(response.statusCode, control, isOwn, response.getHeader('vary'));
    if (objection || this.isDecorated) return objection;
    const type = response.getHeader('content-type');
    if (type !== undefined && METRICS_TYPE.test(`${type}`)) return 'it holds metrics';
    return isStaleAtOnce(control, response.getHeader('expires')) ? 'it has no lifetime' : undefined;
  }

  /**
   * Whether the status that a handler has left is one to store. A refresh has a result, but no response. `isSet` means
   * that the handler assigned the status.
   */
  storesStatus(response: HttpResponse | undefined, returned: { result: unknown } | undefined, isSet: boolean): boolean {
    const { redirect, hasHttpCode } = this.declared;
    const chosen = redirect && (returned?.result as typeof redirect | undefined)?.statusCode;
    const status = redirect && returned ? chosen || redirect.statusCode || HttpStatus.FOUND : response?.statusCode;
    if (status === undefined) return true;
    if (status >= HttpStatus.BAD_REQUEST || status === HttpStatus.NOT_MODIFIED) return false;
    // Nest answers every POST with 201, though one that only searches has created nothing.
    if (status === HttpStatus.CREATED && !isSet && !hasHttpCode) return true;
    if (isPassing(status, (name) => response?.getHeader(name) ?? this.declared.headers.get(name))) return false;
    return this.isDecorated || STORED_BY_DEFAULT.includes(status) || (response !== undefined && hasLifetime(response));
  }

  /** Whether a stored response may be sent. Older releases stored more, and 0.1.0 recorded no inputs for `Vary`. */
  accepts(meta: ResponseMeta, response: HttpResponse | undefined): boolean {
    const headerOf = (name: string): HeaderValue | undefined => headerIn(meta, name) ?? response?.getHeader(name);
    if (meta.status !== undefined && response && isPassing(meta.status, headerOf)) return false;
    const vary = headerIn(meta, 'vary');
    if (!meta.inputs && membersOf(vary).length > 0) return false;
    return this.objectionTo(meta.status, headerIn(meta, 'cache-control'), true, vary) === undefined;
  }

  /** The inputs that `Vary` names before the handler runs. Those of CORS and compression count if they are arguments. */
  variedBefore(response: HttpResponse, takesAll: boolean): readonly string[] {
    const vary = response.getHeader('vary');
    if (vary === undefined) return NO_NAMES;
    return asInputs(membersOf(vary).filter((name) => takesAll || !this.isMiddlewares(name)));
  }

  /** The headers that `variedBefore` leaves out. */
  variedByMiddleware(response: HttpResponse): string[] {
    return membersOf(response.getHeader('vary')).filter((name) => this.isMiddlewares(name));
  }

  /** The inputs that the handler has named in `Vary`. */
  variedBy(meta: ResponseMeta | undefined): readonly string[] {
    return asInputs(membersOf(headerIn(meta, 'vary')));
  }

  private isMiddlewares(varied: string): boolean {
    if (this.isOwn('vary', undefined) || !VARIED_BY_MIDDLEWARE.test(varied)) return false;
    return !this.takenHeaders.includes(varied) && !this.takenHeaders.includes(undefined);
  }

  private objectionTo(status: number | undefined, control: Header, isOwn: boolean, vary: Header): string | undefined {
    if (status === HttpStatus.PARTIAL_CONTENT) return 'it is a 206, which holds only a part';
    if (membersOf(vary).includes('*')) return 'it says "Vary: *"';
    if (control === undefined) return undefined;
    if (this.isPublic && hasDirective(control, 'private')) {
      return `it says "Cache-Control: private", and its scope is 'public'`;
    }
    return isOwn && hasDirective(control, 'no-store', 'no-cache') ? 'it says "no-store" or "no-cache"' : undefined;
  }
}

/** What a handler did to a header, which is named in lower case. */
function headerIn(meta: ResponseMeta | undefined, name: string): Header {
  return meta?.headers.find(([other]) => other === name)?.[1];
}

function asInputs(headers: string[]): string[] {
  return headers.map((name) => `header:${name}`);
}
