import type { Cache } from '../../core/cache.js';
import type { LoadContext } from '../../core/model/parent-load.js';
import { BoundedMap, byKeys } from '../../support/collections.js';
import { messageOf } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import { unwatched } from '../../support/watch.js';
import type { ValueCodec } from '../../values/codec.js';
import { digest } from '../../values/digest.js';
import { argumentsKey } from '../../values/keys.js';
import { attachedAmong, inputText, RequestWatch, sessionContents } from '../internals/request-inputs.js';
import { cookieName, cookiePairs, locationOf, urlOf, type HttpRequest } from './messages.js';
import type { Ignored } from './neutral-names.js';

/** Inputs of a request, by name, each with the text of its value. `undefined` is a value that cannot be compared. */
type InputTexts = Map<string, string | undefined>;

const CURE = `Set "scope" to a function that returns all that the response depends on, such as the caller's id and language`;

/** What a constructor may have read from its request, before any watch began. */
const READ_EARLY = ['request.ip', 'request.protocol', 'header:host', 'header:user-agent', 'header:referer'];
/** Properties that are new in every request. */
const PER_REQUEST =
  /^_?(id|(req|request|correlation|trace|session)_?id|start_?(time|at|edAt)?|(signed)?cookies|session)$/i;

/**
 * Keeps apart requests that differ in host name, path, query, user, session, or any header or cookie that is not
 * neutral. What else a handler reads from its request is added by `load`.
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
    private readonly perRequest: boolean,
    isDefault: boolean,
  ) {
    this.splits = new SplitDetector(cache.log, where, isDefault);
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
      let text = `${caller}\n${more}\n${this.attached(request)}\n${this.attachedToRaw(request.raw ?? {})}\n`;
      this.eachSent(request, (kind, name, value) => (text += `${kind}:${name}=${value.length}.${value}`));
      return digest(this.perRequest ? text + this.readEarly(request) : text);
    });
  }

  /**
   * Runs a handler, and adds to the load's inputs what it reads from its request beyond the variant. `queryReads` is how
   * often Nest itself will read the query, for parameters that the variant has.
   */
  async load(request: HttpRequest, context: LoadContext, run: () => unknown, queryReads: number): Promise<unknown> {
    // Lets the stale response go out first, or what the platform reads to send it would count as the handler's.
    if (context.background) await new Promise(setImmediate);
    const { recorder } = context;
    const { codec } = this.cache;
    const read: InputTexts = new Map();
    const onRead = (input: string): void => {
      if (read.has(input) || this.covers(input) || (input === 'query' && queryReads-- > 0)) return;
      read.set(input, inputText(request, input, codec));
      recorder.add(input, () => read.get(input));
    };
    const caller = unwatched(() => this.callerOf(request));
    const watch = RequestWatch.join(request, onRead);
    for (const holder of [request, request.raw, request.res]) if (holder) recorder.watched.add(holder);
    try {
      return await run();
    } catch (error) {
      if (watch.hasLentObjects) readThrough(error, codec);
      if (!watch.hasLentObjects || (error as Error | undefined)?.name !== 'DataCloneError') throw error;
    } finally {
      watch.leave(onRead);
      if (!unwatched(() => this.admits(request, caller, read))) context.keepPrivate();
    }
    // `structuredClone` refuses the watch's proxies. A read may be repeated, but unwatched its result cannot be stored.
    context.keepPrivate();
    return run();
  }

  /** The path and sorted query, without tracking parameters. */
  locationOf(request: HttpRequest): string {
    // A hit asks twice, for its variant and for its key.
    const url = urlOf(request);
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

  /** The text of the user, the session and the URL; undefined if they cannot be compared. */
  private callerOf(request: HttpRequest): string | undefined {
    const parts = [request.user, sessionContents(request), request.hostname, this.locationOf(request)];
    return this.textOf(parts, 'request.user or the session cannot be told from those of other users');
  }

  /** Whether every variant has this input already. */
  private covers(input: string): boolean {
    if (input.startsWith('cookie:')) return !this.ignored.cookies.has(input.slice('cookie:'.length));
    if (!input.startsWith('header:') || input === 'header:cookie') return false;
    return !this.ignored.headers.has(input.slice('header:'.length));
  }

  /** Whether a miss may be stored. `caller` is what `callerOf` gave before the handler ran. */
  private admits(request: HttpRequest, caller: string | undefined, read: InputTexts): boolean {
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
    for (const pair of cookiePairs(headers.cookie)) {
      const name = cookieName(pair);
      if (!this.ignored.cookies.has(name)) visit('cookie', name, pair);
    }
  }

  private readEarly(request: HttpRequest): string {
    const attached = (label: string, holder: object = {}): string[] =>
      attachedAmong(Object.keys(holder)).flatMap((name) => (PER_REQUEST.test(name) ? [] : `${label}.${name}`));
    const inputs = [...READ_EARLY, ...attached('request', request), ...attached('raw', request.raw)];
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
    this.cache.uncacheable(`scope ${this.where}`, `${this.where} is not cached: ${reason}. ${CURE}.`);
    return undefined;
  }
}

/** An error that holds the headers reads the request only when it is serialised. A result that does is not stored. */
function readThrough(error: unknown, codec: ValueCodec): void {
  try {
    argumentsKey([error], codec);
  } catch {
    // Then it cannot be stored either.
  }
}

/** How many new values in a row, from callers who otherwise repeat themselves, show that a value never comes again. */
const LONGEST_RUN = 8;
const MOST_REMEMBERED = 2000;
const MOST_NAMES = 100;
/** These are expected to differ between callers, so any number of new values is no fault. */
const CREDENTIAL = /^(header|cookie):.*(auth|token|jwt|key|user|sess|sid\b|tenant|account)/i;

/** Notices on a route's misses what splits it into variants, and keeps out of the cache those that never repeat. */
class SplitDetector {
  /** Hashes of recent callers and values. */
  private readonly seen = new BoundedMap<string, true>(MOST_REMEMBERED);
  private readonly runs = new Map<string, number>();
  private first: Map<string, string> | undefined;

  constructor(
    private readonly log: Log,
    private readonly where: string,
    /** The scope is only the default, so say once what splits the route. */
    private reportsSplit: boolean,
  ) {}

  /** Whether to store a miss. `sent` has its headers and cookies, and `read` the neutral inputs that the handler read. */
  admits(caller: string, sent: InputTexts, read: InputTexts): boolean {
    if (this.reportsSplit) this.reportFirstSplit(sent);
    const parts = [...sent, ...read];
    const credentials = parts.filter(([name]) => CREDENTIAL.test(name));
    const isRepeat = this.remember(JSON.stringify([caller, credentials]));
    let admitted = true;
    for (const [name, value] of parts.filter((part) => !credentials.includes(part)).slice(0, MOST_NAMES)) {
      const run = this.remember(`${name}=${value}`) ? 0 : (this.runs.get(name) ?? 0) + Number(isRepeat);
      if (run === 0) this.runs.delete(name);
      else if (this.runs.has(name) || this.runs.size < MOST_NAMES) this.runs.set(name, run);
      if (run < LONGEST_RUN) continue;
      admitted = false;
      this.reportRun(name, read.has(name));
    }
    return admitted;
  }

  /** Remembers a text, and says whether it had been seen before. */
  private remember(text: string): boolean {
    const hash = digest(text);
    if (this.seen.has(hash)) return true;
    this.seen.set(hash, true);
    return false;
  }

  private reportRun(name: string, isRead: boolean): void {
    const cure = isRead
      ? 'The handler reads it. If the response does not depend on it, set "scope" to a function of all that it does depend on'
      : `If it neither identifies the caller nor changes the response, add it to the module's "ignore"`;
    this.log.warnOnce(
      `run ${this.where}`,
      `${this.where} has stopped storing responses to requests with the ${shown(name)}, which is new in every request that has it. ${cure}.`,
    );
  }

  private reportFirstSplit(sent: InputTexts): void {
    const now = new Map([...sent].map(([name, value]) => [name, digest(`${value}`)]));
    const first = (this.first ??= now);
    const splitting = [...new Set([...first.keys(), ...now.keys()])].filter((n) => first.get(n) !== now.get(n));
    if (splitting.length === 0) return;
    this.reportsSplit = false;
    this.first = undefined;
    this.log.warn(
      `${this.where} keeps a separate response for each value of the ${splitting.slice(0, 5).map(shown).join(', the ')}. ` +
        `That is safe. To keep it so and silence this line, write scope: 'private'. For more hits, set "scope" to a ` +
        `function that returns the caller's id and anything else that the response depends on.`,
    );
  }
}

function shown(input: string): string {
  const [, kind = 'input', name] = /^(?:(header|cookie):)?(.*)$/s.exec(input)!;
  return `${kind} ${JSON.stringify(name!.slice(0, 60))}`;
}
