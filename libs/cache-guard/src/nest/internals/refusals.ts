import { HttpStatus, ServiceUnavailableException, type ArgumentsHost, type HttpServer } from '@nestjs/common';
import { ExceptionsHandler } from '@nestjs/core/exceptions/exceptions-handler.js';
import { CacheGuardError, isRefusal } from '../../support/errors.js';
import { intercept } from '../../support/intercept.js';
import { forbidKeeping } from '../http/cache-control.js';
import type { Patches } from './patches.js';

/** The members of Nest's HTTP exception handler that are used here. */
interface HttpExceptionsHandler {
  applicationRef: HttpServer;
  filters: { exceptionMetatypes: unknown[] }[];
  next: unknown;
}

/**
 * Turns a refused load into a 503, for every HTTP route in the process, before the exception filters see it. Nest gives
 * an exception to one filter only, so a filter of ours would either displace the app's or never run, and a global
 * interceptor would slow every request.
 */
export function answerRefusals(patches: Patches): void {
  patches.share(ExceptionsHandler, 'next', () =>
    intercept(ExceptionsHandler.prototype, 'next', (next, [exception, host], handler) =>
      next([refusalTo503(exception, host, handler), host]),
    ),
  );
}

/** Whether Nest's exception handler has the members that are used here. */
export function canMapExceptions(adapter: HttpServer): boolean {
  const handler = new ExceptionsHandler(adapter) as unknown as HttpExceptionsHandler;
  return typeof handler.next === 'function' && handler.applicationRef === adapter && Array.isArray(handler.filters);
}

function refusalTo503(exception: unknown, host: ArgumentsHost, handler: HttpExceptionsHandler): unknown {
  if (!isRefusal(exception)) return exception;
  const { applicationRef: adapter, filters } = handler;
  const response = host.getArgByIndex(1);
  if (!adapter.isHeadersSent(response)) {
    adapter.setHeader(response, 'Retry-After', String(Math.max(1, Math.ceil(exception.retryAfterMs / 1000))));
    // The route's own lifetime is for its answers, and a CDN would apply it to this one too.
    forbidKeeping(response, 'no-store');
  }
  if (filters.some(({ exceptionMetatypes }) => exceptionMetatypes.includes(CacheGuardError))) return exception;
  // The refusal's own message names the app's classes, which the client should not see.
  const body = { statusCode: HttpStatus.SERVICE_UNAVAILABLE, message: 'Service Unavailable', code: exception.code };
  return new ServiceUnavailableException(body, { cause: exception });
}
