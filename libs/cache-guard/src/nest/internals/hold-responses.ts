import type { EventEmitter } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Socket } from 'node:net';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { holdSocket } from './hold-socket.js';
import { unsupported } from './missing.js';
import { replaceMethod, type Undo } from './patches.js';

type Selector = (request: IncomingMessage) => boolean;
type OnSend = (request: { raw: IncomingMessage }, reply: unknown, payload: unknown, done: () => void) => void;

interface ExpressApp {
  handle(request: IncomingMessage, response: ServerResponse, next?: unknown): void;
}

interface FastifyApp {
  server: EventEmitter;
  addHook(name: 'onRoute', hook: (route: { method: string | string[]; onSend?: OnSend | OnSend[] }) => void): void;
}

/**
 * Delays the responses to the selected requests until `until` has resolved, whoever sends them: a route, an exception
 * filter, middleware or GraphQL. `until` must not reject.
 */
export function holdResponses(adapter: AbstractHttpAdapter, selects: Selector, until: () => Promise<void>): Undo {
  const write: Partial<Socket> = Socket.prototype;
  if (!write._write || !write._writev)
    throw unsupported("it cannot hold back a socket's writes in this version of Node");
  return adapter.getType() === 'fastify'
    ? holdOnFastify(adapter.getInstance(), selects, until)
    : holdOnExpress(adapter.getInstance(), selects, until);
}

/** Every request passes `handle` before any middleware, also on a server that the app made itself. */
function holdOnExpress(app: ExpressApp, selects: Selector, until: () => Promise<void>): Undo {
  const { handle } = app;
  if (typeof handle !== 'function') throw unsupported('it cannot hold back the responses of this HTTP platform');
  return replaceMethod(app, 'handle', (request, response, next) => {
    if (selects(request) && hasOwnSocket(request)) holdSocket(response, until);
    handle.call(app, request, response, next);
  });
}

/** A hook covers the requests that have no socket to hold, or come another way: HTTP/2, `inject`, a second address. */
function holdOnFastify(app: FastifyApp, selects: Selector, until: () => Promise<void>): Undo {
  const held = new WeakSet<IncomingMessage>();
  const onRequest = (request: IncomingMessage, response: ServerResponse): void => {
    if (!selects(request) || !hasOwnSocket(request)) return;
    held.add(request);
    holdSocket(response, until);
  };
  const onSend: OnSend = ({ raw }, _reply, _payload, done) => {
    if (!held.has(raw) && selects(raw)) void until().then(() => done());
    else done();
  };
  app.server.prependListener('request', onRequest);
  app.addHook('onRoute', (route) => {
    // A hook of any kind would slow the hits of a cached route.
    const onlyReads = [route.method].flat().every((method) => method === 'GET' || method === 'HEAD');
    if (!onlyReads) route.onSend = [route.onSend ?? [], onSend].flat();
  });
  return () => void app.server.off('request', onRequest);
}

function hasOwnSocket(request: IncomingMessage): boolean {
  return request.httpVersionMajor === 1 && request.socket instanceof Socket;
}
