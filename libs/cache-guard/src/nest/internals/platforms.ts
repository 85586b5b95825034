import type { ServerResponse } from 'node:http';
import { types } from 'node:util';
import { watchProperty } from '../../support/watch.js';
import type { HeaderValue, HttpResponse } from '../http/messages.js';
import { reportMissing } from '../misuse.js';
import type { Patches, Undo } from './patches.js';

/** Node's response, which Express extends, or Fastify's reply, which holds its headers back until it is sent. */
type Target = HttpResponse & { raw?: Target } & Record<
    'header' | 'setHeader' | 'once',
    (...field: unknown[]) => unknown
  >;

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
  const { raw = response } = response as Target;
  return watchProperty(raw, 'statusCode', { get: (read) => read(), beforeSet: listener });
}

/** Calls back once the response has been sent, or its client has gone. */
export function onResponseClose(response: HttpResponse, listener: () => void): void {
  ((response as Target).raw ?? (response as Target)).once('close', listener);
}

function setterOf(response: HttpResponse): 'header' | 'setHeader' {
  return 'raw' in response ? 'header' : 'setHeader';
}

/** Whether middleware has wrapped the writing of Node's response, as `on-headers` does. */
function wrapsWriting(response: object): boolean {
  return Object.hasOwn(response, 'writeHead') || Object.hasOwn(response, 'end');
}

/** A serialised body. */
export type Payload = string | Buffer;

/** Is given a serialised body before it is sent, and returns what to send: `null` for no body. */
type Tap = (payload: Payload) => Payload | null;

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

/** The platform behind an adapter's type, if it is a known one. */
export function platformOf(type: string, patches: Patches): Platform | undefined {
  return type === 'fastify' ? new Fastify(patches) : type === 'express' ? express : undefined;
}

type Response = ServerResponse & { send(body: unknown): unknown };

function replacesSending(holder: object): boolean {
  return Object.hasOwn(holder, 'json') || Object.hasOwn(holder, 'send');
}

/** Express serialises in `json`, with the app's settings, and hands the text to `send`. */
const express: Platform<Response> = {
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

// Not a property of the reply: a second hidden class would slow Fastify's sending for every route, cached or not.
const taps = new WeakMap<object, Tap>();

interface Reply extends HttpResponse {
  readonly raw: object;
  readonly request: object;
  readonly server: object;
  header(name: string, value: HeaderValue): unknown;
  send(payload: unknown): unknown;
}

/** Fastify's record of one route. It has no public way to read a route's hooks, or to add one ahead of the app's. */
interface RouteContext {
  preSerialization: unknown[] | null;
  onSend: unknown[] | null;
}

const NO_RECORDS = "Fastify's records of a route's hooks and serialiser were not found, so each hit is serialised anew";
const NO_COOKIES = 'The cookies that a handler sets with @fastify/cookie cannot be seen, so no response is cached';

function runTap(_request: unknown, reply: Reply, payload: unknown, done: (...result: unknown[]) => void): void {
  const tap = taps.get(reply);
  if (tap) taps.delete(reply);
  done(null, tap && (typeof payload === 'string' || Buffer.isBuffer(payload)) ? tap(payload) : payload);
}

function hasOnSendHooks({ onSend }: RouteContext): boolean {
  return onSend !== null && onSend.some((hook) => hook !== runTap);
}

// Both steps make a new list, since a response under way may be going through the old one.
function addTapHook(route: RouteContext): Undo {
  route.onSend = [runTap, ...(route.onSend ?? [])];
  return () => {
    const others = route.onSend?.filter((hook) => hook !== runTap) ?? [];
    route.onSend = others.length > 0 ? others : null;
  };
}

/** Fastify serialises by the route's schema or the app's serialiser, and hands the text to the `onSend` hooks. */
class Fastify implements Platform<Reply> {
  private contextKey?: symbol;
  private serializerKey?: symbol;

  constructor(private readonly patches: Patches) {}

  hasHooks(reply: Reply): boolean {
    const route = this.routeOf(reply);
    return route?.preSerialization !== null || hasOnSendHooks(route) || wrapsWriting(reply.raw);
  }

  isRepeatable(reply: Reply): boolean {
    return this.routeOf(reply)?.preSerialization === null && !Reflect.get(reply, this.serializerKey!);
  }

  tap(reply: Reply, tap: Tap): void {
    const route = this.routeOf(reply);
    if (!route) return;
    if (route.onSend?.[0] !== runTap) this.patches.apply(() => addTapHook(route));
    taps.set(reply, tap);
  }

  send(reply: Reply, payload: string | Buffer, wasText: boolean, type: string | undefined): unknown {
    if (type !== undefined) reply.header('content-type', type);
    // The app's own onSend hooks expect the string that they would have been given.
    return reply.send(wasText && hasOnSendHooks(this.routeOf(reply)!) ? payload.toString() : payload);
  }

  private routeOf(reply: Reply): RouteContext | undefined {
    this.contextKey ??= symbolNamed(reply.request, 'fastify.context');
    this.serializerKey ??= symbolNamed(reply, 'fastify.reply.serializer');
    const route = this.contextKey && (Reflect.get(reply.request, this.contextKey) as RouteContext | undefined);
    if (this.serializerKey && route?.preSerialization !== undefined && route.onSend !== undefined) return route;
    return void reportMissing(this, NO_RECORDS);
  }
}

/** The cookies that `@fastify/cookie`, if present, holds back until sending. Undefined if they cannot be seen. */
export function pendingCookies(response: HttpResponse): unknown[] | undefined {
  if (!('setCookie' in response)) return [];
  const key = symbolNamed(response, 'fastify.reply.setCookies');
  const held: unknown = key && Reflect.get(response, key);
  if (held === null || types.isMap(held)) return [...(held ?? [])];
  return void reportMissing((response as Partial<Reply>).server ?? Object, NO_COOKIES);
}

/** The own symbol with this description; Fastify and its plugins keep their state under symbols. */
export function symbolNamed(holder: object, description: string): symbol | undefined {
  return Object.getOwnPropertySymbols(holder).find((symbol) => symbol.description === description);
}
