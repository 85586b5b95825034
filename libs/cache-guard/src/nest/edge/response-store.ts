import type { IncomingMessage, ServerResponse } from 'node:http';
import { HttpStatus } from '@nestjs/common';
import type { Cache } from '../../core/cache.js';
import { keyOfId } from '../../core/model/cache-key.js';
import type { Policy } from '../../core/policy/policy.js';
import { cacheStatusOf } from '../../core/telemetry/explanation.js';
import type { Attachment } from '../../core/tiers/local-tier.js';
import { BoundedMap } from '../../support/collections.js';
import { cookieName, cookiePairs, matchesEtag } from '../http/messages.js';
import type { Ignored } from '../http/neutral-names.js';
import { LONGEST_TEXT } from '../http/response-sender.js';
import { ADDRESS, ALL_HEADERS, arrivalUrl } from '../internals/http-server.js';
import type { Payload } from '../internals/platforms.js';
import { differenceOf, REQUEST_ID, type SentResponse } from './sent-response.js';

/** How many responses one entry keeps, and how many shapes one response answers. One more replaces the oldest. */
const MOST_RESPONSES = 32;
const MOST_SHAPES = 64;
const MOST_HEADER_NAMES = 500;
/** About what these take besides their text. */
const BYTES = { response: 1500, header: 100, shape: 50 };

/** Neutral to a handler, but middleware compresses and redirects by them. */
const ALWAYS_COMPARED = new Set(['host', 'accept-encoding', 'x-forwarded-proto']);
/** A credential, a body, or a condition that only the app can judge. */
const FOR_THE_APP = new Set(['authorization', 'transfer-encoding', 'upgrade', 'if-match', 'if-unmodified-since']);
/** The platforms read these to frame a response or to give a 304, both of which the edge does for itself. */
const OF_THE_EXCHANGE = /^(cache-control|connection|content-(length|type)|expect|if-.*|keep-alive|pragma|te|:.*)$/;
const OF_THE_BODY = /^content-(type|length|encoding)$/i;

/** The route that a response came from. */
export interface Origin {
  readonly policy: Policy;
  /** The neutral parts of a request that the route's responses depend on. The list only grows. */
  readonly varied: readonly string[];
  readonly isOn: boolean;
}

/** What requests must agree in, besides their URL, to share a response. */
interface Signature {
  readonly text: string;
  /** The names of the other headers that could tell one caller from another. */
  readonly shape: string;
}

/** How a request's header counts, by its name alone. */
interface Header {
  /** In lower case. */
  readonly name: string;
  readonly isForTheApp: boolean;
  /** It is part of a signature only where the route varies by it. */
  readonly isNeutral: boolean;
  /** It is neutral, but an app that reads it may be telling one caller from another. */
  readonly tellsOfCaller: boolean;
}

/** The responses for one URL, which may belong to several entries and routes. */
interface Resource {
  readonly url: string;
  readonly varied: readonly string[];
  readonly bySignature: Map<string, KeptResponse>;
}

/** The requests that a kept response answers. */
interface Requests {
  readonly resource: Resource;
  readonly signature: string;
  /**
   * The shapes to which the app has given this response; undefined if any will do. No watch can see a test such as
   * `Object.hasOwn(headers, name)`, short of a proxy, which would break an app that clones its headers.
   */
  readonly shapes: ReadonlySet<string> | undefined;
}

/** The kept responses of one app. L1 counts their bytes, and takes them out of here when their entry leaves it. */
export class ResponseStore {
  private readonly byUrl = new Map<string, Resource>();
  private readonly byEntry = new Map<string, Attachment & { responses: readonly KeptResponse[] }>();
  // Judging a header's name is most of a signature's work, and requests repeat their names.
  private readonly headers = new BoundedMap<string, Header>(MOST_HEADER_NAMES);

  constructor(
    private readonly cache: Cache,
    private readonly ignored: Ignored,
  ) {}

  /** The response for a request that arrived with this URL. Only the app can show whether a new shape gets the same. */
  find(url: string, request: IncomingMessage): { kept: KeptResponse; isNewShape: boolean } | undefined {
    const resource = this.byUrl.get(url);
    const signature = resource && this.signatureOf(request, resource.varied);
    const kept = signature && resource.bySignature.get(signature.text);
    return kept && { kept, isNewShape: kept.requests.shapes?.has(signature.shape) === false };
  }

  /**
   * Undefined for a request that must go to the app. `varied` names the neutral headers that count too. It reads the
   * raw headers, which middleware does not change.
   */
  signatureOf({ rawHeaders, socket }: IncomingMessage, varied: readonly string[]): Signature | undefined {
    const variesByAll = varied.includes(ALL_HEADERS);
    // An app may answer differently on each of its ports, and the caller is free to write any `Host`.
    let text = `${socket.localPort}`;
    let shape = '';
    if (varied.includes(ADDRESS)) text += ` ${socket.localAddress} ${socket.remoteAddress}`;
    for (let index = 0; index < rawHeaders.length; index += 2) {
      const { name, isForTheApp, isNeutral, tellsOfCaller } = this.headerNamed(rawHeaders[index]!);
      const value = rawHeaders[index + 1]!;
      if (isForTheApp || (name === 'content-length' && value !== '0')) return undefined;
      if (name === 'cookie' && !this.areNeutral(value)) return undefined;
      if (!isNeutral || varied.includes(name) || (variesByAll && tellsOfCaller)) text += `\n${name}:${value}`;
      else if (name === 'baggage') text += ownBaggageOf(value);
      else if (tellsOfCaller) shape += ` ${name}`;
    }
    return { text, shape };
  }

  headerNamed(spelling: string): Header {
    const known = this.headers.get(spelling);
    if (known) return known;
    const name = spelling.toLowerCase();
    const isForTheApp = FOR_THE_APP.has(name);
    const isNeutral = name === 'cookie' || (!ALWAYS_COMPARED.has(name) && this.ignored.headers.has(name));
    const tellsOfCaller = isNeutral && !isForTheApp && !OF_THE_EXCHANGE.test(name) && !REQUEST_ID.test(name);
    const header = { name, isForTheApp, isNeutral, tellsOfCaller };
    this.headers.set(spelling, header);
    return header;
  }

  /** Keeps a response beside an entry that is in L1, if there is room for both. */
  keep(request: IncomingMessage, sent: SentResponse, entryId: string, origin: Origin, fitsAnyShape: boolean): void {
    const resource = this.resourceFor(arrivalUrl(request)!, origin);
    const { text: signature, shape } = this.signatureOf(request, resource.varied)!;
    const replaced = resource.bySignature.get(signature);
    const known = replaced?.holds(entryId, sent) ? [...(replaced.requests.shapes ?? [])] : [];
    const shapes = fitsAnyShape ? undefined : new Set([...known.slice(1 - MOST_SHAPES), shape]);
    const old = this.byEntry.get(entryId);
    const before = old?.responses ?? [];
    const others = before.filter((other) => other !== replaced).slice(1 - MOST_RESPONSES);
    const kept = new KeptResponse({ resource, signature, shapes }, entryId, origin, sent, others);
    const responses = [...others, kept];
    let bytes = responses.reduce((sum, response) => sum + response.bytes, 0);
    for (const body of new Set(responses.map(({ body }) => body))) bytes += body.length;
    const attachment = { responses, bytes, release: this.release.bind(this, entryId) };
    if (!this.cache.local.attach(entryId, attachment, old)) return;
    for (const other of before) if (!others.includes(other)) this.unindex(other);
    this.byEntry.set(entryId, attachment);
    this.byUrl.set(resource.url, resource);
    resource.bySignature.set(signature, kept);
  }

  private areNeutral(cookies: string): boolean {
    return cookiePairs(cookies).every((pair) => this.ignored.cookies.has(cookieName(pair)));
  }

  /** Signatures that were made without one of the route's headers are of no use, so the URL then starts afresh. */
  private resourceFor(url: string, { varied }: Origin): Resource {
    const known = this.byUrl.get(url);
    if (known && varied.every((name) => known.varied.includes(name))) return known;
    return { url, varied: [...new Set([...(known?.varied ?? []), ...varied])], bySignature: new Map() };
  }

  private release(entryId: string): void {
    for (const kept of this.byEntry.get(entryId)!.responses) this.unindex(kept);
    this.byEntry.delete(entryId);
  }

  private unindex(kept: KeptResponse): void {
    const { resource, signature } = kept.requests;
    if (resource.bySignature.get(signature) === kept) resource.bySignature.delete(signature);
    if (resource.bySignature.size === 0 && this.byUrl.get(resource.url) === resource) this.byUrl.delete(resource.url);
  }
}

/** A response that is sent again with nothing but Node's HTTP server. */
class KeptResponse {
  /** A string holds one byte in each character. */
  readonly body: Payload;
  /** About the heap that it takes, without its body. */
  readonly bytes: number;
  private answersHead = false;
  private readonly summary: string;
  private readonly status: number;
  private readonly statusMessage: string;
  /** Names and values in turn, as `writeHead` takes them. */
  private readonly headers: string[];
  private readonly headersOf304: string[];
  private readonly etag: string | undefined;
  private readonly upstreamAge: number | undefined;
  private readonly hasLastModified: boolean;

  /** An equal body among `others` is shared. */
  constructor(
    readonly requests: Requests,
    private readonly entryId: string,
    readonly origin: Origin,
    sent: SentResponse,
    others: readonly KeptResponse[],
  ) {
    const { status, statusMessage, body, header } = sent.wire;
    const length = status === HttpStatus.NO_CONTENT ? [] : [['Content-Length', `${body.length}`]];
    const headers = [...sent.headers, ...length, ['X-Cache', 'HIT']];
    const own = body.length <= LONGEST_TEXT ? body.toString('latin1') : body;
    const isEqual = (other: Payload): boolean => (typeof other === 'string' ? other === own : other.equals(body));
    this.body = others.map((other) => other.body).find(isEqual) ?? own;
    this.summary = sent.summary;
    this.status = status;
    this.statusMessage = statusMessage;
    this.headers = headers.flat();
    this.headersOf304 = headers.filter(([name]) => !OF_THE_BODY.test(name!)).flat();
    this.etag = status < HttpStatus.AMBIGUOUS ? header('etag') : undefined;
    this.upstreamAge = sent.upstreamAge;
    this.hasLastModified = header('last-modified') !== undefined;
    const shapes = [...(requests.shapes ?? [])];
    const text = [requests.resource.url, requests.signature, this.summary, ...this.headers, ...shapes].join('');
    this.bytes = text.length + BYTES.response + BYTES.header * headers.length + BYTES.shape * shapes.length;
  }

  /** The function that sends it; undefined if it does not suit the request, or its entry is no longer fresh. */
  answer(request: IncomingMessage, response: ServerResponse, cache: Cache): (() => void) | undefined {
    const { method, headers } = request;
    if (method === 'HEAD' && !this.answersHead) return undefined;
    // Each platform has its own way to judge a request that is conditional on a date.
    if (this.hasLastModified && headers['if-modified-since'] !== undefined && headers['if-none-match'] === undefined)
      return undefined;
    const entry = cache.reader.hit(this.entryId, this.origin.policy);
    if (!entry) return undefined;
    const now = cache.clock.now();
    const added: string[] = [];
    if (this.upstreamAge !== undefined)
      added.push('Age', `${this.upstreamAge + Math.floor((now - entry.bornAt) / 1000)}`);
    if (cache.explains)
      added.push(
        'Cache-Status',
        cacheStatusOf({ tier: 'edge', ttlMs: entry.freshUntil - now, key: keyOfId(this.entryId) }),
      );
    return () => this.send(request, response, added);
  }

  /** Says that a HEAD has come to this route. The app may have a route of its own for HEAD, or none. */
  allowHead(route: Origin): void {
    if (route === this.origin) this.answersHead = true;
  }

  /** Whether it is this very response, from this entry. */
  holds(entryId: string, sent: SentResponse): boolean {
    return this.entryId === entryId && differenceOf(this.summary, sent.summary) === undefined;
  }

  /** Node adds `Date`. */
  private send(request: IncomingMessage, response: ServerResponse, added: string[]): void {
    // Another listener of the server has answered.
    if (response.headersSent) return;
    const held = request.headers['if-none-match'];
    if (held !== undefined && this.etag !== undefined && matchesEtag(held, this.etag)) {
      response.writeHead(HttpStatus.NOT_MODIFIED, this.headersOf304.concat(added)).end();
    } else {
      response.writeHead(
        this.status,
        this.statusMessage,
        added.length === 0 ? this.headers : this.headers.concat(added),
      );
      response.end(request.method === 'HEAD' ? undefined : this.body, 'latin1');
    }
  }
}

/** OpenTelemetry hands these members to the app before any watch can begin. Sentry's own differ for each trace. */
function ownBaggageOf(header: string): string {
  const members = header.split(',').filter((member) => !member.trimStart().startsWith('sentry-'));
  return members.length > 0 ? `\nbaggage:${members.join(',')}` : '';
}
