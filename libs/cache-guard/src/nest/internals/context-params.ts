import { PARAM, type MethodRole } from './method-info.js';

/** Nest's numbers for GraphQL's `@Context` and `@Info`. */
export const GRAPHQL_PARAM = { context: 1, info: 2 } as const;

/** By role, Nest's numbers for the parameters that hold a request, a response or a context. */
export const CONTEXT_PARAMS: Partial<Record<MethodRole, number[]>> = {
  route: [PARAM.request, PARAM.response, PARAM.next],
  resolver: [GRAPHQL_PARAM.context, GRAPHQL_PARAM.info],
  message: [6, 9],
  socket: [0, 13],
};

/** How many arguments come before the context, where a handler has no decorated parameter. */
export const PLAIN_ARGUMENTS: Partial<Record<MethodRole, number>> = { resolver: 2, message: 1, socket: 0 };
