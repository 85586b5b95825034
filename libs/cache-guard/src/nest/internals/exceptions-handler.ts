import type { ArgumentsHost, HttpServer } from '@nestjs/common';
import { ExceptionsHandler } from '@nestjs/core/exceptions/exceptions-handler.js';
import { replaceMethod, SharedPatches, type Undo } from './patches.js';

/** The members of Nest's HTTP exception handler that are used here. */
interface HttpExceptionsHandler {
  applicationRef: HttpServer;
  filters: { exceptionMetatypes: unknown[] }[];
  next(exception: unknown, host: ArgumentsHost): void;
}

/** The route that an exception has escaped from. */
export interface FailedRoute {
  readonly adapter: HttpServer;
  readonly response: unknown;
  /** Whether one of its exception filters names this class in `@Catch`. */
  hasFilterFor(type: unknown): boolean;
}

/** Returns the exception that the app's filters are to see. */
export type ExceptionMapper = (exception: unknown, route: FailedRoute) => unknown;

const shared = new SharedPatches();

/**
 * Maps the exceptions of every HTTP route in the process before the filters see them. Nest gives an exception to one
 * filter only, so a filter of ours would either displace the app's or never run, and a global interceptor would slow
 * every request.
 */
export function mapHttpExceptions(map: ExceptionMapper): Undo {
  return shared.acquire(map, 'next', () => {
    const prototype = ExceptionsHandler.prototype as unknown as HttpExceptionsHandler;
    const { next } = prototype;
    let isActive = true;
    const restore = replaceMethod(prototype, 'next', function (this: HttpExceptionsHandler, exception, host) {
      return next.call(this, isActive ? map(exception, routeOf(this, host)) : exception, host);
    });
    return () => {
      isActive = false;
      restore();
    };
  });
}

/** Whether Nest's exception handler has the members that are used here. */
export function canMapExceptions(adapter: HttpServer): boolean {
  const handler = new ExceptionsHandler(adapter) as unknown as HttpExceptionsHandler;
  return typeof handler.next === 'function' && handler.applicationRef === adapter && Array.isArray(handler.filters);
}

function routeOf({ applicationRef, filters }: HttpExceptionsHandler, host: ArgumentsHost): FailedRoute {
  return {
    adapter: applicationRef,
    get response() {
      return host.getArgByIndex(1);
    },
    hasFilterFor: (type) => filters.some(({ exceptionMetatypes }) => exceptionMetatypes.includes(type)),
  };
}
