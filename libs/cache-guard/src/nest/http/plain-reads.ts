import { RequestMethod } from '@nestjs/common';
import { NO_CACHE } from '../decorators/no-cache.decorator.js';
import { sendsOwnResponse } from '../internals/extra-params.js';
import { PARAM, takes, type MethodInfo } from '../internals/method-info.js';
import { isSse, pathsOf, redirects } from '../internals/route-pipeline.js';

const PROBE_PATH = /(^|\/)_?(health|healthz|health-?check|livez|liveness|ready|readyz|readiness|metrics)(\/|$)/i;

/** Whether a route may be cached though it does not ask for that itself: by the interceptor, or by its class. */
export function isPlainRead(info: MethodInfo): boolean {
  return (
    info.verb === RequestMethod.GET &&
    !Reflect.getMetadata(NO_CACHE, info.method) &&
    !pathsOf(info).some((path) => PROBE_PATH.test(path)) &&
    !isSse(info) &&
    !redirects(info) &&
    !sendsOwnResponse(info) &&
    !takes(info, PARAM.next)
  );
}
