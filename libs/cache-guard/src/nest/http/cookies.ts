import type { HttpRequest } from './messages.js';

/** The request's cookies as it sent them, each as `name=value`. */
export function cookiePairs({ headers: { cookie } }: Pick<HttpRequest, 'headers'>): string[] {
  return cookie === undefined ? [] : `${cookie}`.split(';').map((pair) => pair.trim());
}

/** The name in `name=value`; empty for a cookie that is only a value. */
export function cookieName(pair: string): string {
  return pair.slice(0, Math.max(0, pair.indexOf('=')));
}
