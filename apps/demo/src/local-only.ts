import type { NextFunction, Request, Response } from 'express';

const LOOPBACK_HOST = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i;

/**
 * The demo has no sign-in, so a page on another site must not be able to drive it through the visitor's browser.
 * The Host check stops a site that points its own name at 127.0.0.1; the rest stops forms and scripts.
 */
export function localOnly(request: Request, response: Response, next: NextFunction): void {
  const message = refusalOf(request);
  if (message) response.status(403).json({ statusCode: 403, error: 'Forbidden', message });
  else next();
}

function refusalOf({ method, headers }: Request): string | undefined {
  const { host = '', origin, 'sec-fetch-site': site = 'same-origin' } = headers;
  if (!LOOPBACK_HOST.test(host)) return 'The demo answers only as localhost or 127.0.0.1.';
  if (method === 'GET' || method === 'HEAD') return undefined;
  const foreign = site !== 'same-origin' || (origin !== undefined && origin !== `http://${host}`);
  return foreign ? 'The demo takes no changes from another site.' : undefined;
}
