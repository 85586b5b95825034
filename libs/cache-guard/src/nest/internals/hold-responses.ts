import type { EventEmitter } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Socket } from 'node:net';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { intercept, type Interceptor } from '../../support/intercept.js';
import { unsupported } from '../misuse.js';
import type { Undo } from './patches.js';

type Selector = (request: IncomingMessage) => boolean;
type OnSend = (request: { raw: IncomingMessage }, reply: unknown, payload: unknown, done: () => void) => void;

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
function holdOnExpress(app: { handle: unknown }, selects: Selector, until: () => Promise<void>): Undo {
  if (typeof app.handle !== 'function') throw unsupported('it cannot hold back the responses of this HTTP platform');
  return intercept(app, 'handle', (handle, [request, response]) => {
    if (selects(request) && hasOwnSocket(request)) holdSocket(response, until);
    return handle();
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

/**
 * Keeps a response's first and last bytes in its socket until `until` has resolved; what a stream sends in between
 * passes. Holding them in the response would change what the app sees: it would not count as sent or ended.
 */
function holdSocket(response: ServerResponse, until: () => Promise<void>): void {
  const { socket } = response;
  // The response to a pipelined request gets the socket when those before it have been sent.
  if (!socket) return void response.once('socket', () => holdSocket(response, until));
  let hasBegun = false;
  /** A stream has one write under way at a time. */
  let held: (() => void) | undefined;
  const release = (): void => {
    const write = held;
    held = undefined;
    write?.();
  };
  const decide = (): void => {
    const mustWait = response.headersSent && (!hasBegun || response.writableEnded);
    hasBegun = response.headersSent;
    if (mustWait) void until().then(release);
    else release();
  };
  const hold: Interceptor = (write) => {
    held = write;
    // `end` writes first, and marks the response as ended after that.
    queueMicrotask(decide);
  };
  const undos = [
    intercept(socket, '_write', hold),
    intercept(socket, '_writev', hold),
    // A server that shuts down takes an ended response for a sent one, and destroys its socket.
    intercept(socket, 'destroy', (destroy) => (end(), destroy())),
  ];
  const end = (): void => {
    for (const undo of undos.splice(0)) undo();
    release();
  };
  // Before Node's own listener, which hands the socket to the next response.
  response.prependOnceListener('finish', end).once('close', end);
}
