import type { AbstractHttpAdapter } from '@nestjs/core';
import type { HttpResponse } from '../http/messages.js';
import { replaceMethod, type Patches } from './patches.js';

/** The HTTP adapter's `reply`, through which Nest sends what a route returns. Only exception filters give a status. */
export type Reply = (response: HttpResponse, body: unknown, status?: number) => unknown;

/** Has Nest call `replacement` in place of the adapter's `reply` until the app closes. Returns the original. */
export function replaceReply(adapter: AbstractHttpAdapter, replacement: Reply, patches: Patches): Reply {
  const original: Reply = adapter.reply.bind(adapter);
  patches.apply(() => replaceMethod(adapter, 'reply', replacement));
  return original;
}
