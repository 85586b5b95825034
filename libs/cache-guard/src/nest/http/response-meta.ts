import { pendingCookies } from '../internals/fastify.js';
import type { HeaderValue, HttpResponse } from './messages.js';
import type { ResponseSender } from './response-sender.js';

/** What a handler did to its response, kept with the entry so that a hit does the same. `null` removes a header. */
export interface ResponseMeta {
  status?: number;
  headers: [name: string, value: HeaderValue | null][];
}

/** A response as it was before its handler ran. */
export class ResponseBaseline {
  private readonly status: number;
  private readonly headers: Map<string, string>;
  private readonly cookies: string;

  constructor(private readonly response: HttpResponse) {
    this.status = response.statusCode;
    this.headers = new Map(Object.entries(response.getHeaders()).map(([name, value]) => [name, `${value}`]));
    this.cookies = cookiesOf(response);
  }

  /** Whether a cookie has been set since. */
  hasSetCookie(): boolean {
    return cookiesOf(this.response) !== this.cookies;
  }

  /** What has changed since, if anything has. */
  changes(): ResponseMeta | undefined {
    const now = this.response.getHeaders();
    const headers = [...new Set([...this.headers.keys(), ...Object.keys(now)])]
      .filter((name) => `${now[name]}` !== `${this.headers.get(name)}`)
      .map((name): ResponseMeta['headers'][number] => [name, now[name] ?? null]);
    const status = this.response.statusCode;
    if (status !== this.status) return { status, headers };
    return headers.length > 0 ? { headers } : undefined;
  }
}

/** Does to a response what the handler did to the first one. */
export function applyMeta({ status, headers }: ResponseMeta, response: HttpResponse, sender: ResponseSender): void {
  if (status !== undefined) sender.adapter.status(response, status);
  for (const [name, value] of headers) {
    if (value === null) response.removeHeader(name);
    else sender.setHeader(response, name, Array.isArray(value) ? [...value] : value);
  }
}

function cookiesOf(response: HttpResponse): string {
  return JSON.stringify([response.getHeader('set-cookie'), pendingCookies(response)]);
}
