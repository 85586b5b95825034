import { HttpStatus, ServiceUnavailableException, type ArgumentsHost, type HttpServer } from '@nestjs/common';
import { ExceptionsHandler } from '@nestjs/core/exceptions/exceptions-handler.js';
import { CacheGuardError, isRefusal, type Refusal } from '../../support/errors.js';

/** The part of Nest's handler of HTTP exceptions that is used here. */
interface HttpExceptions {
  applicationRef: HttpServer;
  filters: { exceptionMetatypes: unknown[] }[];
  next(exception: unknown, host: ArgumentsHost): void;
}

let installed = false;

/**
 * Turns a refusal that escapes any route into a 503 with `Retry-After`, before the app's exception filters see it.
 * Nest gives an exception to one filter only, so a filter of ours would either displace the app's or never run,
 * and a global interceptor would tax every request. This runs only when something was thrown.
 */
export function answerRefusalsWith503(): void {
  if (installed) return;
  installed = true;
  const prototype = ExceptionsHandler.prototype as unknown as HttpExceptions;
  const { next } = prototype;
  prototype.next = function (exception, host) {
    return next.call(this, isRefusal(exception) ? translate(this, exception, host) : exception, host);
  };
}

function translate({ applicationRef: adapter, filters }: HttpExceptions, refusal: Refusal, host: ArgumentsHost): Error {
  const response: unknown = host.getArgByIndex(1);
  if (!adapter.isHeadersSent(response)) {
    adapter.setHeader(response, 'Retry-After', String(Math.max(1, Math.ceil(refusal.retryAfterMs / 1000))));
  }
  if (filters.some(({ exceptionMetatypes }) => exceptionMetatypes.includes(CacheGuardError))) return refusal;
  // The refusal's own message names the app's classes, which are no business of the client's.
  const body = { statusCode: HttpStatus.SERVICE_UNAVAILABLE, message: 'Service Unavailable', code: refusal.code };
  return new ServiceUnavailableException(body, { cause: refusal });
}
