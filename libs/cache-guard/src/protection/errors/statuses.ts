import { field, type Diagnosis, type Fields, type Rule } from './rule.js';

/** Errors that carry an HTTP status: Nest's, http-errors', axios's, an RpcException's and a GraphQL error's. */
export const HTTP_STATUS: Rule = {
  classify(error): Diagnosis | undefined {
    const status = statusOf(error);
    if (typeof status !== 'number' || !(status >= 400 && status < 600)) return undefined;
    if (status === 404) return 'not-found';
    if (status === 500 && isOwn(error)) {
      // A catch-all makes a 500 of everything, a bad id too, so its cause knows better.
      return (error.cause ?? error.originalError) ? undefined : 'failure';
    }
    return status >= 500 || status === 408 || status === 429 ? 'trouble' : 'client-error';
  },
  unwrap: (error) => error.originalError,
};

/** Whether the app made it to be sent, and did not get it from an upstream. Only http-errors sets `expose`. */
function isOwn(error: Fields): boolean {
  return ['getStatus', 'getError', 'extensions', 'expose'].some((mark) => mark in error);
}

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
