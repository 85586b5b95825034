import type { IncomingMessage } from 'node:http';
import { cookieName, cookiePairs } from '../http/cookies.js';
import type { Ignored } from '../http/ignored.js';
import { ADDRESS, ALL_HEADERS } from '../internals/caller-watch.js';
import { REQUEST_ID } from './sent-response.js';

/** Neutral to a handler, but middleware compresses and redirects by them. */
const ALWAYS_COMPARED = new Set(['host', 'accept-encoding', 'x-forwarded-proto']);
/** A credential, a body, or a condition that only the app can judge. */
const FOR_THE_APP = new Set(['authorization', 'transfer-encoding', 'upgrade', 'if-match', 'if-unmodified-since']);
/** The platforms read these to frame a response or to give a 304, both of which the edge does for itself. */
const OF_THE_EXCHANGE = /^(cache-control|connection|content-(length|type)|expect|if-.*|keep-alive|pragma|te|:.*)$/;

const MOST_REMEMBERED = 500;

/**
 * Among the names of headers, this stands for which neutral ones are there. No watch can see a test for that, such as
 * `Object.hasOwn`, short of a proxy, which would break an app that clones its headers.
 */
export const HEADER_NAMES = '(names)';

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
 * All but the URL in which requests must agree to share a response; undefined for one that must take the usual way.
 * `varied` names the neutral headers that count too. It reads the raw headers, which middleware does not change.
 */
export function signatureOf(request: IncomingMessage, varied: readonly string[], ignored: Ignored): string | undefined {
  const { rawHeaders, socket } = request;
  const variesByAll = varied.includes(ALL_HEADERS);
  const variesByNames = varied.includes(HEADER_NAMES);
  let known = knownHeaders.get(ignored);
  if (!known || known.size > MOST_REMEMBERED) knownHeaders.set(ignored, (known = new Map()));
  // An app may answer differently on each of its ports, and the caller is free to write any `Host`.
  let signature = `${socket.localPort}`;
  if (varied.includes(ADDRESS)) signature += ` ${socket.localAddress} ${socket.remoteAddress}`;
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const spelling = rawHeaders[index]!;
    const value = rawHeaders[index + 1]!;
    let header = known.get(spelling);
    if (!header) known.set(spelling, (header = headerNamed(spelling.toLowerCase(), ignored)));
    const { name } = header;
    if (header.isForTheApp || (name === 'content-length' && value !== '0')) return undefined;
    if (name === 'cookie' && !areIgnored(value, ignored)) return undefined;
    const counts = !header.needsVary || varied.includes(name) || (variesByAll && header.tellsOfCaller);
    if (counts) signature += `\n${name}:${value}`;
    else if (name === 'baggage') signature += ownBaggageOf(value);
    else if (variesByNames && header.tellsOfCaller) signature += `\n${name}`;
  }
  return signature;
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
