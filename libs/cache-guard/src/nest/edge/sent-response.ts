import { hash } from 'node:crypto';
import { HttpStatus } from '@nestjs/common';
import { CACHE_NAME } from '../../core/telemetry/explanation.js';
import { hasDirective, isPassing, membersOf, secondsIn } from '../http/cache-control.js';
import type { WireResponse } from '../internals/http-server.js';

/** Written anew for each response, by Node or by `KeptResponse`. */
const REWRITTEN = /^(age|connection|content-length|date|keep-alive|transfer-encoding|x-cache)$/i;
/** The headers that name one request or its trace. */
export const REQUEST_ID =
  /(^|-)(req|request|correlation|trace|span|transaction)-?id$|^(x-b3-.*|b3|trace(parent|state|response))$/i;
const TIMING =
  /^(server-timing|x-runtime|(x-)?(response|process(ing)?|execution|elapsed|request)-(time|duration)(-ms)?)$/i;
const RATE_LIMIT = /^(x-)?rate-?limit|^retry-after/i;
/** Node's encoding of such a header depends on how the body is written, and it may refuse to send its own result again. */
const NOT_ASCII = /[^\t -~]/;
/** Node's own `Date` is rounded down, and a response takes a while to send. */
const FRESH_DATE_SECONDS = 5;
const OWN_STATUS = new RegExp(`(^|, )${CACHE_NAME}; .*$`);

/** One response of the app, without the headers that belong to its request alone. */
export class SentResponse {
  readonly headers: WireResponse['headers'];
  /** A line for the status, the body and each header. Equal responses have equal lines, in some order. */
  readonly summary: string;

  constructor(
    readonly wire: WireResponse,
    /** Of the entry that it was made from. */
    private readonly entryAgeMs: number,
  ) {
    this.headers = wire.headers
      .filter(([name]) => ![REWRITTEN, REQUEST_ID, TIMING, RATE_LIMIT].some((kind) => kind.test(name)))
      .flatMap(withoutExplanation);
    const lines = this.headers.map(([name, value]) => `header "${name.toLowerCase()}": ${value}`);
    this.summary = [`status: ${wire.status}`, `body: ${hash('sha256', wire.body, 'base64url')}`, ...lines].join('\n');
  }

  /** The request headers that `Vary` names. */
  get varied(): string[] {
    return membersOf(this.wire.header('vary'));
  }

  /** The seconds that it had spent upstream when its entry was loaded; undefined if it is to have no `Age`. */
  get upstreamAge(): number | undefined {
    const age = this.wire.header('age');
    // The edge writes `Date` anew, which must not hide from a CDN that the lifetime began earlier (RFC 9111, 4.2.3).
    const isTimed = hasDirective(this.wire.header('cache-control'), 'max-age', 's-maxage');
    const apparent = isTimed ? Math.floor((Date.now() - Date.parse(this.wire.header('date') ?? '')) / 1000) : 0;
    const seconds = Math.max(secondsIn(age), apparent > FRESH_DATE_SECONDS ? apparent : 0);
    return age === undefined && seconds === 0 ? undefined : Math.max(0, seconds - Math.floor(this.entryAgeMs / 1000));
  }

  /** False for a part, a 304, a fault or a passing status, none of which shows what the route sends. */
  get isWhole(): boolean {
    const { status } = this.wire;
    if (isPassing(status, this.wire.header)) return false;
    return status !== HttpStatus.PARTIAL_CONTENT && status !== HttpStatus.NOT_MODIFIED && status < 500;
  }

  /** Why no other caller may be sent this response. */
  get objection(): string | undefined {
    if (this.wire.header('set-cookie') !== undefined) return 'a response set a cookie';
    if (this.wire.header('trailer') !== undefined) return 'a response had trailers';
    if (this.headers.some(([, value]) => NOT_ASCII.test(value))) return 'a response had a header that is not ASCII';
    if (this.varied.includes('*')) return 'a response said "Vary: *"';
    const said = ['private', 'no-store', 'no-cache'].find((name) =>
      hasDirective(this.wire.header('cache-control'), name),
    );
    return said && `a response said "Cache-Control: ${said}"`;
  }
}

/** Of `Cache-Status`, only what other caches said is the same for every request. */
function withoutExplanation(header: WireResponse['headers'][number]): WireResponse['headers'] {
  const [name, value] = header;
  if (name.toLowerCase() !== 'cache-status') return [header];
  const others = value.replace(OWN_STATUS, '');
  return others === '' ? [] : [[name, others]];
}

/** The first part in which two summaries differ, such as `body`. It never holds a value. */
export function differenceOf(one: string, other: string): string | undefined {
  const [lines, otherLines] = [one.split('\n'), other.split('\n')];
  const odd = lines.find((line) => !otherLines.includes(line)) ?? otherLines.find((line) => !lines.includes(line));
  return odd?.slice(0, odd.indexOf(':'));
}
