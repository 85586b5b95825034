import type { Random } from '../chaos/random.js';
import { WORLD } from './app/world.js';
import type { Noise } from './noise.js';
import type { Pair } from './pair.js';
import type { Call } from './traffic.js';

// Few of each, so that visitors often differ in one thing alone.
const TRAITS = {
  host: WORLD.tenants.map((tenant) => `${tenant}.shop.test`),
  'accept-language': ['en', 'fr'],
  'user-agent': ['Mozilla/5.0 (X11; Linux x86_64)', 'Mozilla/5.0 (iPhone) Mobile'],
  'x-forwarded-for': ['203.0.113.1', '203.0.113.2', '198.51.100.7, 203.0.113.1'],
};
const TRAIT_NAMES = Object.keys(TRAITS) as (keyof typeof TRAITS)[];

/** A browser that keeps cookies, one that keeps none, or a program with a token. */
export type Kind = 'browser' | 'guest' | 'program';

/** One caller of both apps. */
export class Visitor {
  /** Each app gives out a session cookie of its own. */
  readonly session: Partial<Record<keyof Pair, string>> = {};
  /** The last 200 of each path from the cached app. It outlasts a sign-out, as a browser's does. */
  readonly held = new Map<string, { etag: string; body: string }>();
  private readonly headers: Record<string, string> = {};

  constructor(
    readonly kind: Kind,
    private readonly random: Random,
  ) {
    for (const name of TRAIT_NAMES) this.headers[name] = random.pick(TRAITS[name]);
    if (kind === 'program') this.headers.authorization = `Bearer user-${random.pick(WORLD.users)}`;
  }

  /** Takes another tenant, language, browser or address. */
  change(): void {
    const name = this.random.pick(TRAIT_NAMES);
    this.headers[name] = this.random.pick(TRAITS[name]);
  }

  /** The text of a request to one of the apps. */
  request(side: keyof Pair, { method, path, body }: Call, noise: Noise, etag?: string): string {
    const url = noise.query ? `${path}${path.includes('?') ? '&' : '?'}${noise.query}` : path;
    // The session middleware reads cookies, so the edge shares a response only among those who send the same.
    const cookies = [...(this.kind === 'guest' ? [] : noise.cookies), this.session[side]].filter(Boolean).join('; ');
    const json = body ? JSON.stringify(body) : '';
    let text = `${method} ${url} HTTP/1.1\r\n`;
    for (const name in this.headers) text += `${name}: ${this.headers[name]}\r\n`;
    if (cookies) text += `cookie: ${cookies}\r\n`;
    if (etag) text += `if-none-match: ${etag}\r\n`;
    if (json) text += `content-type: application/json\r\ncontent-length: ${json.length}\r\n`;
    return `${text}${noise.headers}\r\n${json}`;
  }
}
