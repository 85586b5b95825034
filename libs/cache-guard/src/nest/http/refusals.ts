import { HttpStatus, ServiceUnavailableException } from '@nestjs/common';
import { CacheGuardError, isRefusal } from '../../support/errors.js';
import type { FailedRoute } from '../internals/exceptions-handler.js';
import { forbidKeeping } from './cache-control.js';
import type { HttpResponse } from './messages.js';

/** Turns a refusal that escapes a route into a 503 that nobody keeps, and returns any other exception as it is. */
export function refusalTo503(exception: unknown, route: FailedRoute): unknown {
  if (!isRefusal(exception)) return exception;
  const { adapter, response } = route;
  if (!adapter.isHeadersSent(response)) {
    adapter.setHeader(response, 'Retry-After', String(Math.max(1, Math.ceil(exception.retryAfterMs / 1000))));
    // The route's own lifetime is for its answers, and a CDN would apply it to this one too.
    forbidKeeping(response as HttpResponse, 'no-store');
  }
  if (route.hasFilterFor(CacheGuardError)) return exception;
  // The refusal's own message names the app's classes, which the client should not see.
  const body = { statusCode: HttpStatus.SERVICE_UNAVAILABLE, message: 'Service Unavailable', code: exception.code };
  return new ServiceUnavailableException(body, { cause: exception });
}
