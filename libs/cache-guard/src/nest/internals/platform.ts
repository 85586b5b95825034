import type { HttpResponse } from '../http/messages.js';

/** A serialised body. */
export type Payload = string | Buffer;

/** Is given a serialised body before it is sent, and returns what to send: `null` for no body. */
export type Tap = (payload: Payload) => Payload | null;

/** Captures the body that Express or Fastify serialises from a value, and sends it again for later hits. */
export interface Platform<Response extends HttpResponse = HttpResponse> {
  /** Whether code of the app will run while the response is sent, and so could still set a header. */
  hasHooks(response: Response): boolean;
  /** Whether equal values always give equal bytes: false where a hook of the app is shown the value first. */
  isRepeatable(response: Response): boolean;
  /** Shows the next body that the platform serialises to `tap`. */
  tap(response: Response, tap: Tap): void;
  /** Sends a captured body. `wasText` means that it was captured as a string, though it may be a Buffer now. */
  send(response: Response, payload: Payload, wasText: boolean, type: string | undefined): unknown;
}
