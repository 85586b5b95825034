import { types } from 'node:util';
import type { HeaderValue, HttpResponse } from '../http/messages.js';
import { wrapsWriting } from './response-writes.js';
import { reportMissing } from './missing.js';
import type { Patches, Undo } from './patches.js';
import type { Platform, Tap } from './platform.js';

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

function runTap(
  _request: unknown,
  reply: Reply,
  payload: unknown,
  done: (error: null, payload: unknown) => void,
): void {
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
export class Fastify implements Platform<Reply> {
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

/** The cookies that `@fastify/cookie` holds back until the response is sent. Empty without that plugin, and undefined if they cannot be seen. */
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
