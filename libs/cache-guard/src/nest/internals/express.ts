import type { ServerResponse } from 'node:http';
import { wrapsWriting } from './response-writes.js';
import type { Platform } from './platform.js';

type Response = ServerResponse & { send(body: unknown): unknown };

function replacesSending(holder: object): boolean {
  return Object.hasOwn(holder, 'json') || Object.hasOwn(holder, 'send');
}

/** Express serialises in `json`, with the app's settings, and hands the text to `send`. */
export const express: Platform<Response> = {
  hasHooks: (response) => wrapsWriting(response) || !express.isRepeatable(response),

  // Middleware replaces those methods on the response, and an app on its prototype, `app.response`.
  isRepeatable: (response) => !replacesSending(response) && !replacesSending(Object.getPrototypeOf(response)),

  tap(response, tap) {
    // Middleware that has replaced `send` may change the body, so the ETag is left to Express.
    if (Object.hasOwn(response, 'send')) return;
    const { send } = response;
    response.send = (body) => {
      response.send = send;
      return response.send(typeof body === 'string' ? tap(body) : body);
    };
  },

  send(response, payload, _wasText, type) {
    // Only for a string does Express choose the type and add the charset.
    if (!type?.endsWith('; charset=utf-8')) return response.send(payload.toString());
    response.setHeader('Content-Type', type);
    const { headers, method } = response.req;
    if (headers['if-modified-since'] !== undefined) return response.send(payload);
    // Skips `send`, which would only compute the same headers again.
    response.setHeader('Content-Length', Buffer.byteLength(payload));
    return response.end(method === 'HEAD' ? undefined : payload);
  },
};
