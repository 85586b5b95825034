import { IncomingMessage } from 'node:http';
import { Socket } from 'node:net';
import type { HttpRequest } from '../http/messages.js';

const NODE = Object.keys(new IncomingMessage(new Socket()));
const ROUTERS = `_eventsCount _parsedUrl _parsedOriginalUrl __onFinished baseUrl headers hostname hosts ip ips next
  originalUrl params protocol query raw res route`;
/** Loggers, and Passport's methods, which answer from `request.user`. */
const SERVICES = 'log logger allLogs login logIn logout logOut isAuthenticated isUnauthenticated _userProperty';
const NOT_ATTACHED = new Set([...NODE, ...`${ROUTERS} ${SERVICES}`.split(/\s+/)]);
/** The cookie's expiry moves with each request, and the metadata repeats the id. */
const SESSION_BOOKKEEPING = ['cookie', '__fastifySessionMetadata'];

/** Node's own request, where the platform wraps it. On Fastify, Nest's middleware attaches things there. */
export function rawOf(request: HttpRequest): HttpRequest | undefined {
  return (request as { raw?: HttpRequest }).raw;
}

/** Those of a request's keys that middleware, guards and plugins have attached. */
export function attachedAmong(keys: readonly string[]): string[] {
  return keys.filter((name) => !NOT_ATTACHED.has(name));
}

/** The session of express-session, @fastify/session and their like. */
export function sessionOf(request: HttpRequest): Record<string, unknown> | undefined {
  return request.session ?? rawOf(request)?.session;
}

/** What the app has put in the session. */
export function sessionContents(request: HttpRequest): unknown {
  const session = sessionOf(request);
  if (typeof session !== 'object' || session === null) return session;
  return Object.fromEntries(Object.entries(session).filter(([name]) => !SESSION_BOOKKEEPING.includes(name)));
}

/** What a handler can learn about the caller from the socket. */
export function connectionOf(request: HttpRequest): unknown[] {
  const { socket } = (rawOf(request) ?? request) as {
    socket?: Socket & { encrypted?: boolean; getPeerCertificate?(): { fingerprint256?: string } | null };
  };
  return [socket?.remoteAddress, socket?.localPort, socket?.encrypted, socket?.getPeerCertificate?.()?.fingerprint256];
}

/** Calls back once the response has been sent, or its client has gone. */
export function onResponseClose(response: object, listener: () => void): void {
  const { raw = response } = response as { raw?: object };
  (raw as NodeJS.EventEmitter).once('close', listener);
}
