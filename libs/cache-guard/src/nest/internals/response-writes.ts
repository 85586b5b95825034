import { watchProperty } from '../../support/watch.js';
import type { HeaderValue, HttpResponse } from '../http/messages.js';
import type { Undo } from './patches.js';

/** Node's response, which Express extends, or Fastify's reply, which holds its headers back until it is sent. */
type Target = HttpResponse & { raw?: Target } & Record<'header' | 'setHeader', (...field: unknown[]) => unknown>;

/** Sets a header exactly as it is given, which Express's `header` does not. */
export function setHeader(response: HttpResponse, name: string, value: HeaderValue): void {
  (response as Target)[setterOf(response)](name, value);
}

/** Calls back after each header that other code sets, with the object that it was set on and its name in lower case. */
export function onHeaderSet(
  response: HttpResponse,
  listener: (target: HttpResponse, name: string, value: HeaderValue) => unknown,
): Undo {
  let isListening = true;
  // Not `intercept`, which takes several times as long to put in place. Nothing outlives the response.
  const wrap = (target: Target): void => {
    const setter = setterOf(target);
    const set = target[setter];
    target[setter] = (name, value) => {
      const result = set.call(target, name, value);
      if (!isListening) return result;
      isListening = false;
      listener(target, `${name}`.toLowerCase(), value as HeaderValue);
      isListening = true;
      return result;
    };
  };
  const { raw } = response as Target;
  wrap(response as Target);
  if (raw?.setHeader) wrap(raw);
  return () => void (isListening = false);
}

/** Calls back when the status is set, even to what it is already. */
export function onStatusSet(response: HttpResponse, listener: () => void): Undo {
  return watchProperty((response as Target).raw ?? response, 'statusCode', {
    get: (read) => read(),
    beforeSet: listener,
  });
}

function setterOf(response: HttpResponse): 'header' | 'setHeader' {
  return 'raw' in response ? 'header' : 'setHeader';
}

/** Whether middleware has wrapped the writing of Node's response, as `on-headers` does. */
export function wrapsWriting(response: object): boolean {
  return Object.hasOwn(response, 'writeHead') || Object.hasOwn(response, 'end');
}
