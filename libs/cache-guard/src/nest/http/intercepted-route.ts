import { ClassSerializerInterceptor } from '@nestjs/common';
import type { Policy } from '../../core/policy/policy.js';
import { digest } from '../../values/digest.js';
import { hiddenText } from '../../values/keys.js';
import type { CacheGuardApp } from '../app.js';
import { decorationsOf, NO_CACHE, type Call } from '../decorators/decoration.js';
import { PARAM, takes, type MethodInfo } from '../internals/method-info.js';
import type { Provider } from '../internals/providers.js';
import {
  CACHE_INTERCEPTOR,
  interceptorsOf,
  isCacheInterceptor,
  isPlainRead,
  sendsResult,
} from '../internals/route-metadata.js';
import { CachedRoute } from './cached-route.js';
import { credentialInPath } from './credentials.js';
import { withHiddenQuery } from './location.js';
import type { HttpRequest, HttpResponse } from './messages.js';
import { pathTag } from './path-invalidation.js';
import { Scope } from './scope.js';
import { StorageRules } from './storage-rules.js';

/** A GET route that `CacheGuardInterceptor` caches, by its URL and under the module's defaults. */
export class InterceptedRoute {
  private readonly route: CachedRoute;
  private readonly keyPrefix: string;
  private readonly hide: (location: string) => string;
  private readonly scope: Scope;
  private readonly sentDirectly: boolean;
  /** The inputs besides the URL that the handler asks for by name. */
  private readonly inputs: MethodInfo['params'];

  constructor(app: CacheGuardApp, provider: Provider, info: MethodInfo, code: string | undefined) {
    const name = `${info.type.name}.${String(info.name)}`;
    const where = `CacheGuardInterceptor on ${name}`;
    const interceptors = interceptorsOf(app.config, info);
    const inner = interceptors.slice(interceptors.findIndex((type) => CACHE_INTERCEPTOR in type) + 1);
    // Any interceptor is given the request and response, but these two are known to leave them alone.
    const isOpen =
      provider.perRequest || inner.some((type) => type !== ClassSerializerInterceptor && !isCacheInterceptor(type));
    const access = {
      request: isOpen || takes(info, PARAM.request, PARAM.response),
      response: isOpen || takes(info, PARAM.response),
    };
    const policy = policyOf(app, where, name, access.response, code);
    this.scope = new Scope(app.defaults.scope, app, where, provider.perRequest);
    const namedQueries = info.params.filter(
      ({ type, data }) => type === PARAM.query && typeof data === 'string' && data && !app.ignored.query.has(data),
    );
    const rules = new StorageRules(info, this.scope.isPublic, false);
    this.route = new CachedRoute(app, policy, this.scope, access, rules, undefined, namedQueries.length);
    this.keyPrefix = `${provider.label ?? info.type.name}.${String(info.name)}:`;
    this.hide = credentialInPath(info) ? hiddenText : withHiddenQuery;
    this.sentDirectly = isCacheInterceptor(interceptors[0]) && sendsResult(info);
    this.inputs = info.params.filter(({ type, data }) => type === PARAM.ip || (type === PARAM.header && data));
  }

  /** Whether the interceptor should cache this route at all. */
  static accepts(info: MethodInfo): boolean {
    const { type, name } = info;
    const isDecorated = decorationsOf(type.prototype).some((decoration) => decoration.name === name);
    return !isDecorated && !Reflect.getMetadata(NO_CACHE, type) && isPlainRead(info);
  }

  /** The route's result, or a Promise of it. `run` gives the Observable of everything inside the interceptor. */
  respond(request: HttpRequest, response: HttpResponse, run: Call): unknown {
    if (this.route.optsOut(response)) return this.route.bypass('response', response, () => run([]));
    const variant = this.scope.variantOf(request, this.scope.private?.parametersOf(request));
    if (variant === undefined) return this.route.bypass('scope', response, () => run([]));
    const key = this.keyPrefix + this.inputsOf(request) + this.hide(this.scope.locationOf(request));
    const args = [request.originalUrl ?? request.url];
    return this.route.respond({ key, variant, args, request, response, sentDirectly: this.sentDirectly }, run);
  }

  private inputsOf(request: HttpRequest): string {
    const { headers, hosts } = request;
    const values = this.inputs.map(({ type, data }) =>
      type === PARAM.ip ? request.ip : headers[`${data}`.toLowerCase()],
    );
    return values.length > 0 || hosts ? digest(JSON.stringify([values, hosts])) : '';
  }
}

/** The defaults, with the path's tag; but with no background load for a route that cannot run without its request. */
function policyOf(
  { cache, defaults }: CacheGuardApp,
  where: string,
  name: string,
  needsRequest: boolean,
  code: string | undefined,
): Policy {
  const tags = (result: unknown, url: string): readonly string[] => {
    const own = typeof defaults.tags === 'function' ? defaults.tags(result) : (defaults.tags ?? []);
    // Anything but an array is left for the core to report.
    return Array.isArray(own) ? [...own, pathTag(url)] : own;
  };
  const policy = cache.policy({ tags }, where, name, undefined, code);
  const needsCaller = needsRequest || (policy.strategy === 'refresh-ahead' && defaults.scope !== 'public');
  if (!needsCaller) return policy;
  const ttl = defaults.logicalTtl ?? defaults.ttl;
  const softTimeout = policy.softTimeoutMs === undefined ? undefined : 2 * policy.timeoutMs;
  return cache.policy({ strategy: 'mutex', ttl, softTimeout, tags }, where, name, undefined, code);
}
