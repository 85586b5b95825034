import type { Cache } from '../../core/cache.js';
import { byKeys } from '../../support/collections.js';
import { messageOf } from '../../support/errors.js';
import { unwatched } from '../../support/watch.js';
import { digest } from '../../values/digest.js';
import { argumentsKey } from '../../values/keys.js';
import { attachedAmong, inputText, rawOf, sessionContents, type InputTexts } from '../internals/request-inputs.js';
import { cookieName, cookiePairs } from './cookies.js';
import { locationOf } from './location.js';
import type { HttpRequest } from './messages.js';
import type { Ignored } from './neutral-names.js';
import { SplitDetector } from './split-detector.js';

const CURE = `Set "scope" to a function that returns all that the response depends on, such as the caller's id and language`;

/** What a constructor may have read from its request, before any watch began. */
const READ_EARLY = ['request.ip', 'request.protocol', 'header:host', 'header:user-agent', 'header:referer'];
/** Properties that are new in every request. */
const PER_REQUEST =
  /^_?(id|(req|request|correlation|trace|session)_?id|start_?(time|at|edAt)?|(signed)?cookies|session)$/i;

/**
 * Keeps apart requests that differ in host name, path, query, user, session, or any header or cookie that is not
 * neutral. What else a handler reads from its request is added by `recordReads`.
 */
export class PrivateScope {
  private readonly splits: SplitDetector;
  private last = { url: '', location: '' };
  // Most requests to a route have the same names as the one before.
  private readonly attached = byKeys((keys) => attachedAmong(keys).join());
  private readonly attachedToRaw = byKeys((keys) => attachedAmong(keys).join());
  private readonly countedHeaders = byKeys((names) =>
    names.filter((name) => name !== 'cookie' && !this.ignored.headers.has(name)).sort(),
  );

  constructor(
    private readonly cache: Cache,
    private readonly ignored: Ignored,
    private readonly where: string,
    private readonly traits: { isDefault: boolean; perRequest: boolean },
  ) {
    this.splits = new SplitDetector(cache.log, where, traits.isDefault);
  }

  /** `given` is what else the handler gets from this caller, such as the user of a GraphQL context. */
  variantOf(request: HttpRequest | undefined, given: readonly unknown[]): string | undefined {
    return unwatched(() => {
      if (request?.headers === undefined || request.url === undefined) {
        return this.uncached('a private scope needs an HTTP request, and this call has none');
      }
      const caller = this.callerOf(request);
      const more = given.length === 0 ? '' : this.textOf(given, 'an argument cannot be told from others');
      if (caller === undefined || more === undefined) return undefined;
      // A read of a property that is absent cannot be watched, so which ones are there always counts.
      let text = `${caller}\n${more}\n${this.attached(request)}\n${this.attachedToRaw(rawOf(request) ?? {})}\n`;
      this.eachSent(request, (kind, name, value) => (text += `${kind}:${name}=${value.length}.${value}`));
      return digest(this.traits.perRequest ? text + this.readEarly(request) : text);
    });
  }

  /** The text of the user, the session and the URL; undefined if they cannot be compared. */
  callerOf(request: HttpRequest): string | undefined {
    const parts = [request.user, sessionContents(request), request.hostname, this.locationOf(request)];
    return this.textOf(parts, 'request.user or the session cannot be told from those of other users');
  }

  /** The path and sorted query, without tracking parameters. */
  locationOf(request: HttpRequest): string {
    // A hit asks twice, for its variant and for its key.
    const url = request.originalUrl ?? request.url;
    if (url !== this.last.url) this.last = { url, location: locationOf(request, this.ignored.query) };
    return this.last.location;
  }

  /** The parameters as the handler will get them, which middleware or a guard may have rewritten. */
  parametersOf(request: HttpRequest): unknown[] {
    const { params } = request;
    // A flat list, since strings are much cheaper to encode than objects.
    const parameters: unknown[] = [];
    for (const name in params) parameters.push(':', name, params[name]);
    // Express parses its query anew for each read, unless the app has replaced it.
    if (!Object.hasOwn(request, 'query')) return parameters;
    const query = (request.query ?? {}) as Record<string, unknown>;
    for (const name of Object.keys(query).sort())
      if (!this.ignored.query.has(name)) parameters.push('?', name, query[name]);
    return parameters;
  }

  /** Whether every variant has this input already. */
  covers(input: string): boolean {
    if (input.startsWith('cookie:')) return !this.ignored.cookies.has(input.slice('cookie:'.length));
    if (!input.startsWith('header:') || input === 'header:cookie') return false;
    return !this.ignored.headers.has(input.slice('header:'.length));
  }

  /** Whether a miss may be stored. `caller` is what `callerOf` gave before the handler ran. */
  admits(request: HttpRequest, caller: string | undefined, read: InputTexts): boolean {
    // A hit would skip the handler's change to the session, such as signing out.
    if (caller === undefined || caller !== this.callerOf(request)) return false;
    const unknown = [...read].find(([, value]) => value === undefined)?.[0];
    if (unknown) this.uncached(`it reads ${JSON.stringify(unknown)}, which cannot be told from that of other requests`);
    const sent: InputTexts = new Map();
    this.eachSent(request, (kind, name, value) => sent.set(`${kind}:${name}`, value));
    return !unknown && this.splits.admits(caller, sent, read);
  }

  private eachSent(request: HttpRequest, visit: (kind: string, name: string, value: string) => void): void {
    const { headers } = request;
    for (const name of this.countedHeaders(headers)) visit('header', name, `${headers[name]}`);
    if (headers.cookie === undefined || this.ignored.headers.has('cookie')) return;
    for (const pair of cookiePairs(request)) {
      const name = cookieName(pair);
      if (!this.ignored.cookies.has(name)) visit('cookie', name, pair);
    }
  }

  private readEarly(request: HttpRequest): string {
    const attached = (label: string, holder: object = {}): string[] =>
      attachedAmong(Object.keys(holder)).flatMap((name) => (PER_REQUEST.test(name) ? [] : `${label}.${name}`));
    const inputs = [...READ_EARLY, ...attached('request', request), ...attached('raw', rawOf(request))];
    return JSON.stringify(inputs.map((input) => inputText(request, input, this.cache.codec)));
  }

  private textOf(values: readonly unknown[], problem: string): string | undefined {
    try {
      return argumentsKey(values, this.cache.codec);
    } catch (error) {
      return this.uncached(`${problem} (${messageOf(error)})`);
    }
  }

  private uncached(reason: string): undefined {
    this.cache.uncacheable.report(`scope ${this.where}`, `${this.where} is not cached: ${reason}. ${CURE}.`);
    return undefined;
  }
}
