import { field, type ErrorClass, type Fields, type Rule } from './rule.js';

/** Errors that carry an HTTP status: Nest's, http-errors', axios's, an RpcException's and a GraphQL error's. */
export const HTTP_STATUS: Rule = {
  classify(error): ErrorClass | undefined {
    const status = statusOf(error);
    if (typeof status !== 'number' || !(status >= 400 && status < 600)) return undefined;
    if (status === 404) return 'not-found';
    // A catch-all makes a 500 of everything, a bad id too, so its cause knows better.
    if (status === 500 && (error.cause ?? error.originalError)) return undefined;
    return status >= 500 || status === 408 || status === 429 ? 'failure' : 'client-error';
  },
  unwrap: (error) => error.originalError,
};

function statusOf(error: Fields): unknown {
  if (typeof error.getStatus === 'function') return error.getStatus();
  return (
    statusIn(error) ??
    statusIn(error.isAxiosError === true && error.response) ??
    statusIn(typeof error.getError === 'function' && error.getError()) ??
    statusIn(field(error.extensions, 'http'))
  );
}

function statusIn(value: unknown): number | undefined {
  return [field(value, 'status'), field(value, 'statusCode')].find((status) => typeof status === 'number');
}
