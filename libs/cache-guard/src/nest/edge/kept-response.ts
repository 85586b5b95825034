import type { IncomingMessage, ServerResponse } from 'node:http';
import { HttpStatus } from '@nestjs/common';
import { matchesEtag } from '../http/etags.js';
import { LONGEST_TEXT } from '../http/response-sender.js';
import type { Payload } from '../internals/platforms.js';
import type { SentResponse } from './sent-response.js';

/** About what a header takes besides its text. */
const HEADER_BYTES = 100;
const OF_THE_BODY = /^content-(type|length|encoding)$/i;

/** A response that is sent again with nothing but Node's HTTP server. */
export class KeptResponse {
  /** A string holds one byte in each character. */
  readonly body: Payload;
  /** About the heap that its headers take. */
  readonly headerBytes: number;
  private answersHead = false;
  private readonly status: number;
  private readonly statusMessage: string;
  /** Names and values in turn, as `writeHead` takes them. */
  private readonly headers: string[];
  private readonly headersOf304: string[];
  private readonly etag: string | undefined;
  private readonly upstreamAge: number | undefined;
  private readonly hasLastModified: boolean;

  /** An equal body among `others` is shared. */
  constructor(sent: SentResponse, others: readonly KeptResponse[]) {
    const { status, statusMessage, body } = sent.wire;
    const length = status === HttpStatus.NO_CONTENT ? [] : [['Content-Length', `${body.length}`]];
    const headers = [...sent.headers, ...length, ['X-Cache', 'HIT']];
    const own = body.length <= LONGEST_TEXT ? body.toString('latin1') : body;
    const isEqual = (other: Payload): boolean => (typeof other === 'string' ? other === own : other.equals(body));
    this.body = others.map((other) => other.body).find(isEqual) ?? own;
    this.status = status;
    this.statusMessage = statusMessage;
    this.headers = headers.flat();
    this.headersOf304 = headers.filter(([name]) => !OF_THE_BODY.test(name!)).flat();
    this.headerBytes = this.headers.join('').length + HEADER_BYTES * headers.length;
    this.etag = status < HttpStatus.AMBIGUOUS ? sent.header('etag') : undefined;
    this.upstreamAge = sent.upstreamAge;
    this.hasLastModified = sent.header('last-modified') !== undefined;
  }

  /** Call it once a HEAD has come to the same route. The app may have a route of its own for HEAD, or none. */
  allowHead(): void {
    this.answersHead = true;
  }

  /** Whether it suits the request. One that is conditional on a date is judged by each platform in its own way. */
  answers({ method, headers }: IncomingMessage): boolean {
    if (method === 'HEAD' && !this.answersHead) return false;
    return (
      !this.hasLastModified || headers['if-modified-since'] === undefined || headers['if-none-match'] !== undefined
    );
  }

  /** Node adds `Date`, and drops the body for HEAD. */
  send(request: IncomingMessage, response: ServerResponse, ageMs: number, cacheStatus: string | undefined): void {
    // Another listener of the server has answered.
    if (response.headersSent) return;
    const held = request.headers['if-none-match'];
    if (held !== undefined && this.etag !== undefined && matchesEtag(held, this.etag)) {
      response.writeHead(HttpStatus.NOT_MODIFIED, this.completed(this.headersOf304, ageMs, cacheStatus)).end();
    } else {
      response.writeHead(this.status, this.statusMessage, this.completed(this.headers, ageMs, cacheStatus));
      response.end(request.method === 'HEAD' ? undefined : this.body, 'latin1');
    }
  }

  private completed(kept: string[], ageMs: number, cacheStatus: string | undefined): string[] {
    const { upstreamAge } = this;
    const headers = upstreamAge === undefined ? kept : [...kept, 'Age', `${upstreamAge + Math.floor(ageMs / 1000)}`];
    return cacheStatus === undefined ? headers : [...headers, 'Cache-Status', cacheStatus];
  }
}
