import type { Inputs } from '../../inputs/inputs.js';
import { pendingCookies, setHeader } from '../internals/platforms.js';
import type { HeaderValue, HttpResponse } from './messages.js';
import type { ResponseSender } from './response-sender.js';

/** The status and headers that a handler set, stored as JSON with the entry. `null` removes a header. */
export interface ResponseMeta {
  status?: number;
  headers: [name: string, value: HeaderValue | null][];
  /** What the result depends on beyond its variant. */
  inputs?: Inputs;
}

/** What a handler did to a header, which is named in lower case. */
export function headerIn(meta: ResponseMeta | undefined, name: string): HeaderValue | null | undefined {
  return meta?.headers.find(([other]) => other === name)?.[1];
}

/** A response's status, headers and cookies before its handler ran, to compare with afterwards. */
export class ResponseBaseline {
  private readonly status: number;
  private readonly headers: Map<string, string>;
  private readonly cookies: string;

  constructor(private readonly response: HttpResponse) {
    this.status = response.statusCode;
    this.headers = new Map(Object.entries(response.getHeaders()).map(([name, value]) => [name, `${value}`]));
    this.cookies = cookiesOf(response);
  }

  /** Whether a cookie has been set since, or may have been. */
  hasSetCookie(): boolean {
    return !pendingCookies(this.response) || cookiesOf(this.response) !== this.cookies;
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

/** Replays the stored status and headers on a response. */
export function applyMeta({ status, headers }: ResponseMeta, response: HttpResponse, sender: ResponseSender): void {
  if (status !== undefined) sender.adapter.status(response, status);
  for (const [name, value] of headers) {
    if (value === null) response.removeHeader(name);
    else setHeader(response, name, Array.isArray(value) ? [...value] : value);
  }
}

function cookiesOf(response: HttpResponse): string {
  return JSON.stringify([response.getHeader('set-cookie'), pendingCookies(response)]);
}
