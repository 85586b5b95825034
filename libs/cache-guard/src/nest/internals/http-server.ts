import { ServerResponse, type IncomingMessage, type RequestListener } from 'node:http';
import { Server, type Socket } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import { watchFields, watchProperty } from '../../support/watch.js';
import type { HttpResponse } from '../http/messages.js';
import { reportMissing } from '../misuse.js';
import type { Undo } from './patches.js';

// What the edge needs of Node's HTTP server: to answer ahead of the app, to see what the app sends, and what it reads.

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

const CRLF = '\r\n';
const UNSEEN = 'The bytes of a response cannot be seen in this version of Node, so the edge does not keep it';

/** A response as its client received it. */
export interface WireResponse {
  readonly status: number;
  readonly statusMessage: string;
  readonly headers: readonly (readonly [name: string, value: string])[];
  readonly body: Buffer;
  /** The values of a header, joined. `name` is in lower case. */
  readonly header: (name: string) => string | undefined;
}

/** Node renders the head into `_header`, and passes all that follows it to `_send`. */
interface Outgoing extends ServerResponse {
  _header: string;
  _send(data: string | Uint8Array, encoding?: BufferEncoding | null, ...rest: unknown[]): boolean;
}

/**
 * Calls back with a response once all of it has been sent. Middleware such as compression has wrapped `write` and `end`
 * by the time that a route runs, so this listens below them, and leaves every other response untouched.
 */
export function captureResponse(response: ServerResponse, done: (sent: WireResponse) => void): void {
  const outgoing = response as Outgoing;
  const send = outgoing._send;
  const report = (): void => reportMissing(serverOf(response.req) ?? Object, UNSEEN);
  if (typeof send !== 'function') return report();
  const chunks: Uint8Array[] = [];
  outgoing._send = (data, encoding, ...rest) => {
    chunks.push(typeof data === 'string' ? Buffer.from(data, encoding ?? undefined) : data);
    return send.call(outgoing, data, encoding, ...rest);
  };
  // Ahead of Node's own listener, which lets the connection's next response go out.
  response.prependListener('finish', () => {
    if (chunks.length === 0 || typeof outgoing._header !== 'string') return report();
    const headers = outgoing._header.split(CRLF).slice(1, -2).map(fieldOf);
    const header = (name: string): string | undefined => {
      const found = headers.filter(([other]) => other.toLowerCase() === name);
      return found.length === 0 ? undefined : found.map(([, value]) => value).join(', ');
    };
    const bytes = Buffer.concat(chunks);
    const body = header('transfer-encoding')?.includes('chunked') ? unchunked(bytes) : bytes;
    // Some of it has gone another way. A 304 has the length of a body that it does not carry.
    if (!body || body.length !== Number(header('content-length') ?? body.length))
      return response.statusCode === 304 ? undefined : report();
    done({ status: response.statusCode, statusMessage: response.statusMessage, headers, body, header });
  });
}

function fieldOf(line: string): [string, string] {
  const colon = line.indexOf(': ');
  return [line.slice(0, colon), line.slice(colon + 2)];
}

/** Each chunk is its size in hexadecimal and its bytes, on a line each. The last has the size 0, and must be there. */
function unchunked(bytes: Buffer): Buffer | undefined {
  const chunks: Buffer[] = [];
  for (let at = 0; ;) {
    const start = bytes.indexOf(CRLF, at) + CRLF.length;
    const size = parseInt(bytes.toString('latin1', at, start), 16);
    if (!(size > 0)) return size === 0 ? Buffer.concat(chunks) : undefined;
    chunks.push(bytes.subarray(start, start + size));
    at = start + size + CRLF.length;
  }
}

/** Among the names of headers, this stands for the addresses of the connection. */
export const ADDRESS = '(address)';
/** Among the names of headers, this stands for all of them, absent ones too. */
export const ALL_HEADERS = '(all)';

/** What Fastify's middleware plugin copies to Node's request, in its order, whether or not any middleware wants it. */
const COPIED = ['hostname', 'protocol', 'ip', 'ips'];

/** The requests of a pipeline overlap on one socket, and each of them is told of every read. */
const logsBySocket = new WeakMap<Socket, Set<string[]>>();

/**
 * Records which headers the whole app reads from Node's request, and whether it reads an address. It begins before
 * the platform has made its own request, and so before any load.
 */
export class CallerWatch {
  /** The names of the headers as they arrived. */
  private readonly sent: readonly string[];
  /** Each read, in order. */
  private readonly log: string[] = [];

  constructor(request: IncomingMessage, response: ServerResponse) {
    const { log } = this;
    const { headers, socket } = request;
    this.sent = Object.keys(headers);
    const undo = watchFields(headers, {
      // Whatever the app makes of a header counts here, even a partition or a log line.
      hearsAll: true,
      read: (name) => log.push(String(name)),
      readAll: () => log.push(ALL_HEADERS),
      call: (name) => name === 'hasOwnProperty' && log.push(ALL_HEADERS),
    });
    onRead(request, 'rawHeaders', () => log.push(ALL_HEADERS));
    const logs = logsOf(socket).add(log);
    response.once('close', () => (logs.delete(log), undo()));
    // The plugin sets the id just before its copies.
    onAssign(request, 'id', () => this.followCopies(request, COPIED));
  }

  /** The names that have been read so far. To read each header in turn, as a copy does, is to read all. */
  get reads(): string[] {
    const isCopied = `\n${this.log.join('\n')}\n`.includes(`\n${this.sent.join('\n')}\n`);
    return [...new Set(isCopied ? [...this.log, ALL_HEADERS] : this.log)];
  }

  /** Runs synchronous work whose reads are not the app's. */
  aside<T>(work: () => T): T {
    const { length } = this.log;
    const result = work();
    this.log.length = length;
    return result;
  }

  /** What is read to make a copy counts only once the copy is read. */
  private followCopies(request: IncomingMessage, [name, ...later]: string[]): void {
    if (name === undefined) return;
    const { length } = this.log;
    onAssign(request, name, () => {
      const sources = this.log.splice(length);
      onRead(request, name, () => this.log.push(...sources));
      this.followCopies(request, later);
    });
  }
}

function logsOf(socket: Socket): Set<string[]> {
  const known = logsBySocket.get(socket);
  if (known) return known;
  const logs = new Set<string[]>();
  for (const name of ['remoteAddress', 'localAddress']) {
    onRead(socket, name, () => logs.forEach((log) => log.push(ADDRESS)));
  }
  logsBySocket.set(socket, logs);
  return logs;
}

function onRead(holder: object, name: string, listener: () => void): Undo {
  return watchProperty(holder, name, { get: (read) => (listener(), read()), beforeSet() {} });
}

/** Calls back when a property that is absent is first assigned. */
function onAssign(holder: object, name: string, listener: () => void): void {
  if (name in holder) return;
  const set = (value: unknown): void => {
    Object.defineProperty(holder, name, { value, writable: true, enumerable: true });
    listener();
  };
  Object.defineProperty(holder, name, { set, configurable: true });
}
