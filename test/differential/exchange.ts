import { header, type Reply } from './client.js';
import type { Pair } from './pair.js';
import type { Step } from './rounds.js';

const etagOf = header('etag');
const lengthOf = header('content-length');
const cookieOf = header('set-cookie');
const outcomeOf = header('x-cache');

/** A status and a body, as the visitor ends up with them. */
export type Answer = Pick<Reply, 'status' | 'body'>;

/** What one step came to. */
export interface Exchange {
  /** As it was sent to the cached app. */
  request: string;
  cached: Answer;
  plain: Answer;
  agrees: boolean;
  notModified: boolean;
  /** The cached app's `X-Cache`. */
  outcome?: string;
}

/** HEAD has no body, so its length stands for it. */
function answerOf({ status, head, body }: Reply, method: string): Answer {
  return { status, body: method === 'HEAD' ? `${body}(${lengthOf(head) ?? 0} bytes)` : body };
}

/** Sends a step to both apps, and compares what they answer. */
export async function exchange(pair: Pair, { visitor, call, noise, conditional }: Step): Promise<Exchange> {
  const held = conditional ? visitor.held.get(call.path) : undefined;
  const request = visitor.request('cached', call, noise, held?.etag);
  // The plain app is asked for the whole body, which is what a 304 must stand for.
  const plainCall = held ? { ...call, method: 'GET' } : call;
  const [cachedReply, plainReply] = await Promise.all([
    pair.cached.client.send(request),
    pair.plain.client.send(visitor.request('plain', plainCall, noise)),
  ]);

  if (visitor.kind === 'browser') {
    visitor.session.cached = cookieOf(cachedReply.head)?.split(';')[0] ?? visitor.session.cached;
    visitor.session.plain = cookieOf(plainReply.head)?.split(';')[0] ?? visitor.session.plain;
  }
  const etag = call.method === 'GET' && cachedReply.status === 200 && etagOf(cachedReply.head);
  if (etag) visitor.held.set(call.path, { etag, body: cachedReply.body });

  const notModified = held !== undefined && cachedReply.status === 304;
  const cached = notModified ? { status: 200, body: held.body } : answerOf(cachedReply, call.method);
  const plain = notModified
    ? answerOf(plainReply, 'GET')
    : answerOf(call.method === plainCall.method ? plainReply : { ...plainReply, body: '' }, call.method);
  const agrees = cached.status === plain.status && cached.body === plain.body;
  return { request, cached, plain, agrees, notModified, outcome: outcomeOf(cachedReply.head) };
}
