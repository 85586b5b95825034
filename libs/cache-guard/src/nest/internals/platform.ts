import type { HeaderValue, HttpResponse } from '../http/messages.js';

/** A serialised body. */
export type Payload = string | Buffer;

/** Sees a body on its way out, and returns what to send. */
export type Tap = (payload: Payload) => Payload;

/** How to get at the bytes that Express or Fastify makes of a value, and how to send them again. */
export interface Platform<Response extends HttpResponse = HttpResponse> {
  setHeader(response: Response, name: string, value: HeaderValue): void;
  /** Whether equal values always give equal bytes: false where a hook of the app is shown the value first. */
  isRepeatable(response: Response): boolean;
  /** Shows the next body that the platform serialises to `tap`. */
  tap(response: Response, tap: Tap): void;
  /** Sends what a tap has seen. `wasText` tells that a Buffer was a string then. */
  send(response: Response, payload: Payload, wasText: boolean, type: string | undefined): unknown;
}
