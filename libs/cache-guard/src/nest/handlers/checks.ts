import { RequestMethod } from '@nestjs/common';
import type { Policy } from '../../core/policy/policy.js';
import type { DecoratedMethod } from '../discovery/decorated-method.js';
import { isPrivate, SCOPED_PARAMS, type CacheScope } from '../http/scope.js';
import { takesContext, sendsOwnResponse } from '../internals/extra-params.js';
import { PARAM, takes } from '../internals/method-info.js';
import { isSse } from '../internals/route-metadata.js';
import { misuse } from '../misuse.js';
import type { ReadOptions } from './options.js';

/** The HTTP methods that may carry a search in their body. */
const SEARCHES = ['POST', 'SEARCH', 'QUERY'];

/** What each check is given. `scope` has the module's default applied. */
interface Subject extends DecoratedMethod {
  options: ReadOptions;
  policy: Policy;
  scope: CacheScope | undefined;
}

/** A check returns the problem and how to fix it, if there is one. */
type Check = (subject: Subject) => string | false | undefined;

const isRead: Check = ({ info: { role, verb }, options }) => {
  const name = verb === undefined ? '' : RequestMethod[verb];
  const cure = 'Use @CacheEvict or @CachePut here, or cache the provider that it reads from';
  if (role === 'unknown') {
    return 'its decorators make it a handler of a kind or version that is not supported, so its callers cannot be told apart. Cache the provider that it reads from';
  }
  if (role === 'mutation') return `a hit would skip this mutation. ${cure}`;
  if (role === 'event') return `a hit would skip this event handler. ${cure}`;
  if (role === 'subscription') return 'a subscription never completes. Cache the provider that it reads from';
  if (role !== 'route' || name === 'GET') return false;
  if (!SEARCHES.includes(name)) return `a hit would skip this ${name} route; only GET is cached. ${cure}`;
  return !options.key && `a hit would skip this ${name} route. If it only searches, give it a "key". Else: ${cure}`;
};

const returnsItsBody: Check = ({ info }) => {
  if (info.role !== 'route') return false;
  if (sendsOwnResponse(info) || takes(info, PARAM.next)) {
    return 'with @Res() or @Next() the route sends its own response. Return the body, and use @Res({ passthrough: true })';
  }
  const isStream = info.returns === 'stream' || isSse(info);
  return isStream && 'a stream (@Sse, StreamableFile) can be read only once. Cache the provider that it reads from';
};

const hasUsableKey: Check = ({ info, options: { key }, scope }) => {
  const { role, params, arity } = info;
  const isPrivateRoute = role === 'route' && isPrivate(scope);
  if (key === undefined && takesContext(info) && !isPrivateRoute) {
    return 'a request, response or context is among its arguments, and cannot be part of a key. Give it a "key"';
  }
  // The response is not an input, and a private scope tells requests and sessions apart by itself.
  const needNoKey = isPrivateRoute ? SCOPED_PARAMS : role === 'route' ? [PARAM.response] : [];
  const inputs = arity - params.filter(({ type }) => needNoKey.includes(type)).length;
  return (
    typeof key === 'string' &&
    inputs > 0 &&
    'its "key" is a constant, so calls with different arguments would share one result. Make it a function of them'
  );
};

const hasUsableScope: Check = ({ info: { role }, provider, options: { scope } }) => {
  if (role === 'route' || role === 'resolver') return false;
  if (provider.perRequest) {
    return (
      scope === undefined &&
      `its class is request-scoped, so its result may depend on the caller. Set "scope": 'private', 'public' or a function of the request`
    );
  }
  return (
    (scope ?? 'public') !== 'public' &&
    'there is no request here for "scope" to look at. Pass the caller as an argument, or set the module\'s "partition"'
  );
};

const needsNoFinishedRequest: Check = ({ info, provider, options, policy, scope }) => {
  const timed = options.warm ? '"warm"' : policy.strategy === 'refresh-ahead' && "'refresh-ahead'";
  const background = timed || (policy.strategy === 'logical' && "the 'logical' strategy");
  const late = background || (policy.softTimeoutMs !== undefined && '"softTimeout"');
  const takesResponse = info.role === 'route' && takes(info, PARAM.response);
  if (late && (takesResponse || provider.perRequest)) {
    const need = takesResponse ? 'it takes @Res' : 'its class is request-scoped';
    return `${late} loads in the background, when the request has finished, but ${need}. Use strategy: 'mutex' without "warm" and "softTimeout", or cache a singleton provider that it reads from`;
  }
  const isScoped = (info.role === 'route' || info.role === 'resolver') && scope !== 'public';
  return (
    timed && isScoped && `${timed} loads without a request, so all callers must share the result. Set scope: 'public'`
  );
};

const suitsEdge: Check = ({ info, options, scope }) => {
  if (!options.edge) return false;
  if (info.role !== 'route' || info.verb !== RequestMethod.GET) return '"edge" is only for GET routes. Remove it';
  if (scope !== 'public') return `"edge" gives all callers one response. Set scope: 'public', or remove "edge"`;
  return takes(info, PARAM.ip) && `"edge" does not tell callers apart by address, but the route takes @Ip. Remove one`;
};

/** Throws for a `@Cacheable` or `@CacheableMany` that could return a wrong result on this method. */
export function checkCachedMethod(subject: Subject): void {
  for (const check of [isRead, returnsItsBody, hasUsableKey, hasUsableScope, needsNoFinishedRequest, suitsEdge]) {
    const problem = check(subject);
    if (!problem) continue;
    const wayOut = subject.decoration.isFromClass ? '. A route may have a @Cacheable of its own, or @NoCache' : '';
    throw misuse(subject.where, problem + wayOut);
  }
}
