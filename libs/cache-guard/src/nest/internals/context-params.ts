import { GRAPHQL_PARAM, PARAM, takes, type MethodInfo, type MethodRole } from './method-info.js';

/** How many arguments come before the context, where a handler has no decorated parameter. */
export const PLAIN_ARGUMENTS: Partial<Record<MethodRole, number>> = { resolver: 2, message: 1, socket: 0 };

/** Whether a request, a response or a context is among a handler's arguments. */
export function takesContext(info: MethodInfo): boolean {
  const { role, params, arity } = info;
  if (params.length === 0) return arity > (PLAIN_ARGUMENTS[role] ?? Infinity);
  if (role === 'route') return takes(info, PARAM.request, PARAM.response, PARAM.next);
  if (role === 'resolver') return takes(info, GRAPHQL_PARAM.context, GRAPHQL_PARAM.info);
  // Each transport has parameters of its own, so all but the payload and the app's own count.
  return role in PLAIN_ARGUMENTS && params.some(({ type }) => type !== PARAM.payload && !Number.isNaN(type));
}
