import { IncomingMessage } from 'node:http';
import { Socket } from 'node:net';
import type { InputSource } from '../../inputs/inputs.js';
import { isObject } from '../../support/objects.js';
import { isPaused, unwatched, watchProperty, type Undo } from '../../support/watch.js';
import type { ValueCodec } from '../../values/codec.js';
import { argumentsKey } from '../../values/keys.js';
import { cookieName, cookiePairs, locationOf, urlOf, type HttpRequest } from '../http/messages.js';

const NODE = Object.keys(new IncomingMessage(new Socket()));
const ROUTERS = `_eventsCount _parsedUrl _parsedOriginalUrl __onFinished baseUrl headers hostname hosts ip ips next
  originalUrl params protocol query raw res route`;
/** Loggers, and Passport's methods, which answer from `request.user`. */
const SERVICES = 'log logger allLogs login logIn logout logOut isAuthenticated isUnauthenticated _userProperty';
const NOT_ATTACHED = new Set([...NODE, ...`${ROUTERS} ${SERVICES}`.split(/\s+/)]);
/** The cookie's expiry moves with each request, and the metadata repeats the id. */
const SESSION_BOOKKEEPING = ['cookie', '__fastifySessionMetadata'];

/** Is told the name of each input that is read, before the reader can change it. */
type InputListener = (input: string) => void;

/** The inputs behind the platforms' own properties. `undefined` marks what every private variant has already. */
const INPUTS: Readonly<Record<string, string | undefined>> = {
  ip: 'request.ip',
  ips: 'request.ips',
  protocol: 'request.protocol',
  secure: 'request.protocol',
  host: 'request.host',
  port: 'request.host',
  url: 'url',
  originalUrl: 'url',
  query: 'query',
  rawHeaders: 'headers',
  headersDistinct: 'headers',
  socket: 'socket',
  client: 'socket',
  headers: undefined,
  hostname: undefined,
  path: undefined,
};

/** For objects that are watched field by field: the input behind one field, and behind all of them. */
interface Fields {
  one(name: string): string | undefined;
  readonly all?: string;
}

const COOKIES: Fields = { one: (name) => `cookie:${name}`, all: 'header:cookie' };
const FIELDS = new Map<string, Fields>([
  ['headers', { one: (name) => `header:${name}`, all: 'headers' }],
  ['cookies', COOKIES],
  ['signedCookies', COOKIES],
  ['session', { one: (name) => (/^(id|sessionId|encryptedSessionId)$/.test(name) ? 'session id' : undefined) }],
]);

const watches = new WeakMap<HttpRequest, RequestWatch>();

/**
 * Reports what is read from one request while a handler runs. It changes the request itself, so it also sees reads by
 * parameter decorators, injected providers and ambient context. Loads that overlap share it, and each hears every read.
 */
export class RequestWatch {
  private readonly listeners = new Set<InputListener>();
  private readonly undos = new Map<string, Undo>();
  private readonly views = new Map<object, object>();

  private constructor(private readonly request: HttpRequest) {}

  /** Starts to tell `listener`, until `leave`. */
  static join(request: HttpRequest, listener: InputListener): RequestWatch {
    const watch = watches.get(request) ?? new RequestWatch(request);
    watches.set(request, watch);
    watch.listeners.add(listener);
    watch.cover(request, 'request');
    watch.cover(request.raw, 'raw');
    const { res } = request;
    if (res && 'locals' in res) watch.add(res, 'locals', 'locals', 'locals');
    return watch;
  }

  /** Whether a watched object, such as the headers, was handed out, and so may be part of the result. */
  get hasLentObjects(): boolean {
    return this.views.size > 0;
  }

  /** The last listener to leave restores the request. */
  leave(listener: InputListener): void {
    this.listeners.delete(listener);
    if (this.listeners.size > 0) return;
    watches.delete(this.request);
    for (const undo of this.undos.values()) undo();
  }

  private cover(holder: object | undefined, label: string): void {
    if (holder === undefined) return;
    for (const name in INPUTS) if (name in holder) this.add(holder, name, `${label}.${name}`, INPUTS[name]);
    for (const name of attachedAmong(Object.keys(holder))) {
      const id = `${label}.${name}`;
      this.add(holder, name, id, FIELDS.has(name) || id === 'request.user' ? undefined : id);
    }
  }

  private add(holder: object, name: string, id: string, input: string | undefined): void {
    if (this.undos.has(id)) return;
    const fields = FIELDS.get(name);
    const get = (read: () => unknown): unknown => {
      if (isPaused()) return read();
      this.report(input);
      // Fastify's `headers` only passes on those of Node's request, so here too the getter gives the plain object.
      const value = unwatched(read);
      return fields && isWatchable(name, value) ? this.viewOf(value, fields) : value;
    };
    this.undos.set(id, watchProperty(holder, name, { get, beforeSet: () => this.report(input) }));
  }

  // A Proxy, because a read of a header that is absent counts too.
  private viewOf(target: object, fields: Fields): object {
    const reportField = (name: string | symbol): void => {
      if (typeof name === 'string') this.report(fields.one(name));
    };
    const view =
      this.views.get(target) ??
      new Proxy(target, {
        get: (_, name) => (reportField(name), Reflect.get(target, name)),
        has: (_, name) => (reportField(name), Reflect.has(target, name)),
        getOwnPropertyDescriptor: (_, name) => (reportField(name), Reflect.getOwnPropertyDescriptor(target, name)),
        ownKeys: () => (this.report(fields.all), Reflect.ownKeys(target)),
      });
    this.views.set(target, view);
    return view;
  }

  private report(input: string | undefined): void {
    if (input === undefined || isPaused()) return;
    unwatched(() => this.listeners.forEach((listener) => listener(input)));
  }
}

/** Only sessions that are kept on the server have an id to watch, and those have a `cookie`. */
function isWatchable(name: string, value: unknown): value is object {
  return isObject(value) && (name !== 'session' || Object.hasOwn(value, 'cookie'));
}

/** The text of one input, such as `header:referer` or `request.ip`. Entries store these names, so they must not change. */
export function inputText(request: HttpRequest, input: string, codec: ValueCodec): string | undefined {
  try {
    return argumentsKey([inputValue(request, input)], codec);
  } catch {
    return undefined;
  }
}

/** A request, as the source of the inputs that entries name. */
export function requestSource(request: HttpRequest, codec: ValueCodec): InputSource {
  return { textOf: (input) => inputText(request, input, codec) };
}

function inputValue(request: HttpRequest, input: string): unknown {
  const [, kind, name = ''] = /^([^:.]*)[:.]?(.*)$/s.exec(input)!;
  switch (kind) {
    case 'header':
      return request.headers[name];
    case 'headers':
      return Object.entries(request.headers);
    case 'cookie':
      return cookiePairs(request.headers.cookie).filter((pair) => cookieName(pair) === name);
    case 'query':
      return [locationOf(request), { ...request.query }];
    case 'url':
      return urlOf(request);
    case 'socket':
      return connectionOf(request);
    case 'session id':
      return sessionOf(request)?.id ?? sessionOf(request)?.sessionId;
    case 'locals':
      return request.res?.locals;
    case 'request':
      return Reflect.get(request, name);
    case 'raw':
      return Reflect.get(request.raw ?? {}, name);
    default:
      throw new TypeError('An input that a later release named.');
  }
}

/** Those of a request's keys that middleware, guards and plugins have attached. */
export function attachedAmong(keys: readonly string[]): string[] {
  return keys.filter((name) => !NOT_ATTACHED.has(name));
}

/** The session of express-session, @fastify/session and their like. */
export function sessionOf(request: HttpRequest): Record<string, unknown> | undefined {
  return request.session ?? request.raw?.session;
}

/** What the app has put in the session. */
export function sessionContents(request: HttpRequest): unknown {
  const session = sessionOf(request);
  if (!isObject(session)) return session;
  return Object.fromEntries(Object.entries(session).filter(([name]) => !SESSION_BOOKKEEPING.includes(name)));
}

/** What a handler can learn about the caller from the socket. */
function connectionOf(request: HttpRequest): unknown[] {
  const { socket } = (request.raw ?? request) as {
    socket?: Socket & { encrypted?: boolean; getPeerCertificate?(): { fingerprint256?: string } | null };
  };
  return [socket?.remoteAddress, socket?.localPort, socket?.encrypted, socket?.getPeerCertificate?.()?.fingerprint256];
}
