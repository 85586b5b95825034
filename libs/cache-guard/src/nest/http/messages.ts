import { unescape } from 'node:querystring';
import { StreamableFile } from '@nestjs/common';
import { hiddenText } from '../../values/keys.js';
import type { NameList } from './neutral-names.js';

/** What the requests of Express and Fastify have in common. */
export interface HttpRequest {
  readonly method: string;
  readonly url: string;
  /** The URL as it arrived, where a router has changed `url`. */
  readonly originalUrl?: string;
  readonly hostname?: string;
  readonly ip?: string;
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  readonly params?: Readonly<Record<string, unknown>>;
  readonly query?: Readonly<Record<string, unknown>>;
  /** The parameters of a controller's `host`. */
  readonly hosts?: Readonly<Record<string, unknown>>;
  readonly user?: unknown;
  readonly session?: Record<string, unknown>;
  /** Node's own request, which Fastify wraps. Nest's middleware attaches things there. */
  readonly raw?: HttpRequest;
  /** The response, on Express. */
  readonly res?: { locals?: unknown };
}

/** The value of a response header. */
export type HeaderValue = string | number | string[];

/** What the responses of Express and Fastify have in common. */
export interface HttpResponse {
  statusCode: number;
  getHeader(name: string): HeaderValue | undefined;
  getHeaders(): Record<string, HeaderValue | undefined>;
  removeHeader(name: string): unknown;
}

const SAFE_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'QUERY', 'SEARCH', 'PROPFIND']);
/** Parsers drop the parameters past their limit, so in a longer query the order could matter. */
const MOST_SORTED = 100;

/** Whether a request may change something. */
export function isUnsafe({ method = 'GET' }: { method?: string }): boolean {
  return !SAFE_METHODS.has(method);
}

/** The path and query as they arrived. */
export function urlOf(request: HttpRequest): string {
  return request.originalUrl ?? request.url;
}

/** The path with its query sorted by name, less `ignored`. Values of one name keep their order, which a handler sees. */
export function locationOf(request: HttpRequest, ignored?: NameList): string {
  const url = urlOf(request);
  const start = url.indexOf('?') + 1;
  if (start === 0 || (!ignored && !url.includes('&', start)) || url.includes('#')) return url;
  const pairs = url.slice(start).split('&');
  if (pairs.length > MOST_SORTED) return url;
  const named = pairs.map((pair) => ({ pair, name: parameterName(pair) })).filter(({ name }) => !ignored?.has(name));
  if (named.length === 0) return url.slice(0, start - 1);
  named.sort((a, b) => (a.name < b.name ? -1 : a.name > b.name ? 1 : 0));
  return url.slice(0, start) + named.map(({ pair }) => pair).join('&');
}

/** A location as a key may show it. Any parameter could be a token, so only the path stays readable. */
export function withHiddenQuery(location: string): string {
  const start = location.indexOf('?') + 1;
  return start === 0 ? location : location.slice(0, start) + hiddenText(location.slice(start));
}

/** The name in one pair of a query. `a=1`, `%61=1` and `a[]=1` all add to `a`. */
export function parameterName(pair: string): string {
  return /[^=[\]]+/.exec(unescape(pair.replaceAll('+', ' ')))?.[0] ?? '';
}

/** The cookies in a `Cookie` header, each as `name=value`. */
export function cookiePairs(header: string | string[] | undefined): string[] {
  return header === undefined ? [] : `${header}`.split(';').map((pair) => pair.trim());
}

/** The name in `name=value`; empty for a cookie that is only a value. */
export function cookieName(pair: string): string {
  return pair.slice(0, Math.max(0, pair.indexOf('=')));
}

/** Whether an `If-None-Match` header names this ETag, by weak comparison (RFC 9110, 13.1.2). */
export function matchesEtag(held: string, etag: string): boolean {
  const strong = (tag: string): string => (tag.startsWith('W/') ? tag.slice(2) : tag);
  return held.split(',').some((tag) => tag.trim() === '*' || strong(tag.trim()) === strong(etag));
}

/** Whether a handler's result can be read only once. */
export function isStream(result: unknown): boolean {
  if (typeof result !== 'object' || result === null) return false;
  return result instanceof StreamableFile || Symbol.asyncIterator in result || result instanceof Response;
}
