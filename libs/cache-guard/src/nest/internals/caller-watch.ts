import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { watchFields, watchProperty, type Undo } from '../../support/watch.js';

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
