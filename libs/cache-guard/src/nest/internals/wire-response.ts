import type { ServerResponse } from 'node:http';
import { serverOf } from './http-server.js';
import { reportMissing } from '../misuse.js';

const CRLF = '\r\n';
const UNSEEN = 'The bytes of a response cannot be seen in this version of Node, so the edge does not keep it';

/** A response as its client received it. */
export interface WireResponse {
  readonly status: number;
  readonly statusMessage: string;
  readonly headers: readonly (readonly [name: string, value: string])[];
  readonly body: Buffer;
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
    const valueOf = (wanted: string): string | undefined =>
      headers.find(([name]) => name.toLowerCase() === wanted)?.[1];
    const bytes = Buffer.concat(chunks);
    const body = valueOf('transfer-encoding')?.includes('chunked') ? unchunked(bytes) : bytes;
    // Some of it has gone another way. A 304 has the length of a body that it does not carry.
    if (!body || body.length !== Number(valueOf('content-length') ?? body.length))
      return response.statusCode === 304 ? undefined : report();
    done({ status: response.statusCode, statusMessage: response.statusMessage, headers, body });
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
