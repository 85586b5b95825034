import type { ExecutionContext } from '@nestjs/common';

const CLAIMED = Symbol('claimed');

/** Marks the context that all interceptors of one request share. False if it was marked already. */
export function claim(context: ExecutionContext & { [CLAIMED]?: true }): boolean {
  if (context[CLAIMED]) return false;
  return (context[CLAIMED] = true);
}
