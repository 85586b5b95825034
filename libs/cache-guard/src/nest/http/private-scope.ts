import type { Cache } from '../../core/cache.js';
import { messageOf } from '../../support/errors.js';
import { argumentsKey, digest } from '../../values/keys.js';
import { locationOf } from './location.js';
import type { HttpRequest } from './messages.js';
import { NEUTRAL_HEADERS } from './neutral-headers.js';

const CURE = `Where the response is the same for all, set scope: 'public'; else set scope: (request) => the caller's id`;

/** Keeps apart requests that differ in host name, path, query, user or any header that is not neutral. */
export class PrivateScope {
  private first?: { headers: HttpRequest['headers']; names: string[]; text: string };

  constructor(
    private readonly cache: Cache,
    private readonly where: string,
    /** The scope is only the default, so warn once when a header splits the cache into variants. */
    private reportsSplit: boolean,
  ) {}

  /** `contextUser` is the user of a GraphQL context, which need not be on its request. */
  variantOf(source: unknown, contextUser: unknown): string | undefined {
    const request = source as HttpRequest | undefined;
    if (request?.headers === undefined || request.url === undefined) {
      return this.uncached('a private scope needs an HTTP request, and this call has none');
    }
    const { headers, user } = request;
    let users: string;
    try {
      users = argumentsKey(contextUser === user ? [user] : [user, contextUser], this.cache.codec);
    } catch (error) {
      return this.uncached(`request.user cannot be told from other users (${messageOf(error)})`);
    }
    const names = Object.keys(headers).filter((name) => !NEUTRAL_HEADERS.has(name));
    const text = JSON.stringify(names.sort().map((name) => [name, headers[name]]));
    if (this.reportsSplit) this.watchForSplit(headers, names, text);
    return digest(`${text}${JSON.stringify([request.hostname, locationOf(request)])}${users}`);
  }

  private uncached(reason: string): undefined {
    this.cache.log.warnOnce(`scope ${this.where}`, `${this.where} is not cached: ${reason}. ${CURE}.`);
    return undefined;
  }

  private watchForSplit(headers: HttpRequest['headers'], names: string[], text: string): void {
    const first = (this.first ??= { headers, names, text });
    if (first.text === text) return;
    const splitting = [...new Set([...first.names, ...names])].filter((n) => `${first.headers[n]}` !== `${headers[n]}`);
    this.reportsSplit = false;
    this.first = undefined;
    const shown = splitting.slice(0, 5).map((name) => `"${name.slice(0, 60)}"`);
    this.cache.log.warn(
      `${this.where} keeps a separate response for each value of the header ${shown.join(', ')}. ${CURE}.`,
    );
  }
}
