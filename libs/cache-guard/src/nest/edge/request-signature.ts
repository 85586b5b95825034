import type { IncomingMessage } from 'node:http';
import { cookieName, cookiePairs } from '../http/cookies.js';
import type { Ignored } from '../http/neutral-names.js';
import { ADDRESS, ALL_HEADERS } from '../internals/caller-watch.js';
import { REQUEST_ID } from './sent-response.js';

/** Neutral to a handler, but middleware compresses and redirects by them. */
const ALWAYS_COMPARED = new Set(['host', 'accept-encoding', 'x-forwarded-proto']);
/** A credential, a body, or a condition that only the app can judge. */
const FOR_THE_APP = new Set(['authorization', 'transfer-encoding', 'upgrade', 'if-match', 'if-unmodified-since']);
/** The platforms read these to frame a response or to give a 304, both of which the edge does for itself. */
const OF_THE_EXCHANGE = /^(cache-control|connection|content-(length|type)|expect|if-.*|keep-alive|pragma|te|:.*)$/;

const MOST_REMEMBERED = 500;

/** What requests must agree in, besides their URL, to share a response. */
export interface Signature {
  readonly text: string;
  /** The names of the other headers that could tell one caller from another. */
  readonly shape: string;
}

/** How a header counts, by its name alone. */
interface Header {
  /** In lower case. */
  readonly name: string;
  readonly isForTheApp: boolean;
  readonly needsVary: boolean;
  readonly tellsOfCaller: boolean;
}

// Judging a name is most of the work, and requests repeat their names.
const knownHeaders = new WeakMap<Ignored, Map<string, Header>>();

/**
 * Undefined for a request that must take the usual way. `varied` names the neutral headers that count too. It reads the
 * raw headers, which middleware does not change.
 */
export function signatureOf(
  request: IncomingMessage,
  varied: readonly string[],
  ignored: Ignored,
): Signature | undefined {
  const { rawHeaders, socket } = request;
  const variesByAll = varied.includes(ALL_HEADERS);
  let known = knownHeaders.get(ignored);
  if (!known || known.size > MOST_REMEMBERED) knownHeaders.set(ignored, (known = new Map()));
  // An app may answer differently on each of its ports, and the caller is free to write any `Host`.
  let text = `${socket.localPort}`;
  let shape = '';
  if (varied.includes(ADDRESS)) text += ` ${socket.localAddress} ${socket.remoteAddress}`;
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const spelling = rawHeaders[index]!;
    const value = rawHeaders[index + 1]!;
    let header = known.get(spelling);
    if (!header) known.set(spelling, (header = headerNamed(spelling.toLowerCase(), ignored)));
    const { name } = header;
    if (header.isForTheApp || (name === 'content-length' && value !== '0')) return undefined;
    if (name === 'cookie' && !areIgnored(value, ignored)) return undefined;
    const counts = !header.needsVary || varied.includes(name) || (variesByAll && header.tellsOfCaller);
    if (counts) text += `\n${name}:${value}`;
    else if (name === 'baggage') text += ownBaggageOf(value);
    else if (header.tellsOfCaller) shape += ` ${name}`;
  }
  return { text, shape };
}

function headerNamed(name: string, ignored: Ignored): Header {
  return {
    name,
    isForTheApp: FOR_THE_APP.has(name),
    needsVary: needsVary(name, ignored),
    tellsOfCaller: tellsOfCaller(name),
  };
}

/** Whether a header is part of a signature only where it is named in `varied`. */
export function needsVary(name: string, ignored: Ignored): boolean {
  return name === 'cookie' || (!ALWAYS_COMPARED.has(name) && ignored.headers.has(name));
}

/** Whether the app, by reading a neutral header, may be telling one caller from another. */
export function tellsOfCaller(name: string): boolean {
  return !FOR_THE_APP.has(name) && !OF_THE_EXCHANGE.test(name) && !REQUEST_ID.test(name);
}

/** OpenTelemetry hands these members to the app before any watch can begin. Sentry's own differ for each trace. */
function ownBaggageOf(header: string): string {
  const members = header.split(',').filter((member) => !member.trimStart().startsWith('sentry-'));
  return members.length > 0 ? `\nbaggage:${members.join(',')}` : '';
}

function areIgnored(cookie: string, ignored: Ignored): boolean {
  return cookiePairs({ headers: { cookie } }).every((pair) => ignored.cookies.has(cookieName(pair)));
}
