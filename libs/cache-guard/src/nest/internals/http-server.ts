import { ServerResponse, type IncomingMessage, type RequestListener } from 'node:http';
import { Server } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import type { HttpResponse } from '../http/messages.js';
import { reportMissing } from '../misuse.js';
import type { Undo } from './patches.js';

const ARRIVED_AS = Symbol('arrived as');

const NO_REQUEST_CERT = 'Node does not say whether the server asks for client certificates, so the edge is off';

type Arrival = IncomingMessage & { [ARRIVED_AS]?: string };

/** Is given a request before the app. Returns the function that sends its answer, if it has one. */
export type Responder = (request: IncomingMessage, response: ServerResponse) => (() => void) | undefined;

/** Whether this is a server whose callers are anonymous: one that asks for client certificates knows who they are. */
export function isOpenServer(server: unknown): server is Server {
  if (!(server instanceof TlsServer)) return server instanceof Server;
  const { requestCert } = server as { requestCert?: boolean };
  if (requestCert === undefined) reportMissing(server, NO_REQUEST_CERT);
  return requestCert === false;
}

/** Puts `responder` in front of the server's request listeners, for GET and HEAD over HTTP/1. */
export function answerFirst(server: Server, responder: Responder): Undo {
  const listeners = server.rawListeners('request') as RequestListener[];
  const first: RequestListener = (request: Arrival, response) => {
    if (request.httpVersionMajor === 1 && (request.method === 'GET' || request.method === 'HEAD')) {
      const send = responder(request, response);
      // A listener that was added later expects the response to be still open, as it is while a route runs.
      if (send) return server.listenerCount('request') > 1 ? process.nextTick(send) : send();
      request[ARRIVED_AS] = request.url;
    }
    for (const listener of listeners) listener.call(server, request, response);
  };
  server.removeAllListeners('request').on('request', first);
  return () => {
    // Other code, such as Socket.IO, may have wrapped it in turn.
    if (!server.listeners('request').includes(first)) return;
    server.off('request', first);
    for (const listener of listeners.toReversed()) server.prependListener('request', listener);
  };
}

/** The URL as a responder saw it, before any rewriting; undefined if none was asked. */
export function arrivalUrl(request: IncomingMessage): string | undefined {
  return (request as Arrival)[ARRIVED_AS];
}

/** The server that accepted a request. */
export function serverOf({ socket }: IncomingMessage): unknown {
  return (socket as { server?: unknown } | undefined)?.server;
}

/** Node's own HTTP/1 response, which Express extends and Fastify wraps. */
export function nodeResponseOf(response: HttpResponse): ServerResponse | undefined {
  const { raw = response } = response as { raw?: unknown };
  return raw instanceof ServerResponse ? raw : undefined;
}
