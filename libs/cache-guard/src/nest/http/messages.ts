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

/** Whether a request may change something. */
export function isUnsafe({ method = 'GET' }: { method?: string }): boolean {
  return !SAFE_METHODS.has(method);
}
