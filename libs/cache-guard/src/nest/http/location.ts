import { unescape } from 'node:querystring';
import { hiddenText } from '../../values/keys.js';
import type { NameList } from './neutral-names.js';
import type { HttpRequest } from './messages.js';

/** Parsers drop the parameters past their limit, so in a longer query the order could matter. */
const MOST_SORTED = 100;

/** The path with its query sorted by name, less `ignored`. Values of one name keep their order, which a handler sees. */
export function locationOf(request: HttpRequest, ignored?: NameList): string {
  const url = request.originalUrl ?? request.url;
  const start = url.indexOf('?') + 1;
  if (start === 0 || (!ignored && !url.includes('&', start)) || url.includes('#')) return url;
  const pairs = url.slice(start).split('&');
  if (pairs.length > MOST_SORTED) return url;
  const named = pairs.map((pair) => ({ pair, name: nameOf(pair) })).filter(({ name }) => !ignored?.has(name));
  if (named.length === 0) return url.slice(0, start - 1);
  named.sort((a, b) => (a.name < b.name ? -1 : a.name > b.name ? 1 : 0));
  return url.slice(0, start) + named.map(({ pair }) => pair).join('&');
}

/** A location as a key may show it. Any parameter could be a token, so only the path stays readable. */
export function withHiddenQuery(location: string): string {
  const start = location.indexOf('?') + 1;
  return start === 0 ? location : location.slice(0, start) + hiddenText(location.slice(start));
}

/** `a=1`, `%61=1` and `a[]=1` all add to `a`. */
export function nameOf(pair: string): string {
  return /[^=[\]]+/.exec(unescape(pair.replaceAll('+', ' ')))?.[0] ?? '';
}
