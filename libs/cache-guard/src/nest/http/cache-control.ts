import { onHeaderSet, setHeader } from '../internals/platforms.js';
import type { HeaderValue, HttpResponse } from './messages.js';

/** A CDN or a proxy obeys these in place of `Cache-Control` (RFC 9213). */
const FOR_CDNS: readonly string[] = [
  ...['cdn', 'akamai', 'cloudflare-cdn', 'netlify-cdn', 'vercel-cdn'].map((target) => `${target}-cache-control`),
  ...['surrogate-control', 'edge-control', 'x-accel-expires'],
];

const LIFETIMES = new Set(['cache-control', 'expires', ...FOR_CDNS]);
const PASSING = [201, 202, 302, 303, 307];
/** An older response counts as this old (RFC 9111, 1.2.2). */
const MOST_SECONDS = 2 ** 31;

/** Corrects what a response says of who may keep it. */
export type Revise = (response: HttpResponse) => void;

/** The members of a header such as `Cache-Control` or `Vary`, in lower case. */
export function membersOf(header: HeaderValue | null | undefined): string[] {
  if (header === undefined || header === null) return [];
  // A quoted argument may hold commas, and words that look like directives.
  const members = `${header}`
    .toLowerCase()
    .replace(/"(\d+)"|"[^"]*"/g, '$1')
    .split(',');
  return members.map((member) => member.trim()).filter((member) => member !== '');
}

/** Whether one of these directives is there, with or without an argument. */
export function hasDirective(header: HeaderValue | null | undefined, ...names: string[]): boolean {
  return membersOf(header).some((member) => names.includes(member.split('=')[0]!));
}

/** Whether the response tells other caches how long to keep it. They would take an `Age` off that time. */
export function hasLifetime(response: HttpResponse): boolean {
  const control = response.getHeader('cache-control');
  // Every hit asks, and most say only `private`.
  const mayState = control !== undefined && control !== 'private';
  return (mayState && hasDirective(control, 'max-age', 's-maxage')) || response.getHeader('expires') !== undefined;
}

/** Whether the lifetime that it states is over. An `Expires` that is no date is in the past (RFC 9111, 5.3). */
export function isStaleAtOnce(control: HeaderValue | undefined, expires: HeaderValue | undefined): boolean {
  const members = membersOf(control);
  const lifetime = members.find((m) => m.startsWith('s-maxage=')) ?? members.find((m) => m.startsWith('max-age='));
  if (lifetime !== undefined) return !(Number(lifetime.split('=')[1]) > 0);
  return expires !== undefined && !(Date.parse(`${expires}`) > Date.now());
}

/** Whether the status holds only for now, and the response does not say for how long (RFC 9110, 15.1). */
export function isPassing(status: number, headerOf: (name: string) => HeaderValue | undefined): boolean {
  if (!PASSING.includes(status)) return false;
  const [control, expires] = [headerOf('cache-control'), headerOf('expires')];
  return isStaleAtOnce(control, expires ?? '0');
}

/** The seconds in an `Age` header; 0 for one that is absent or invalid (RFC 9111, 5.1). */
export function secondsIn(age: HeaderValue | undefined): number {
  return age === undefined ? 0 : Math.min(Math.max(0, parseInt(`${age}`, 10) || 0), MOST_SECONDS);
}

/** A `Cache-Control` that lets no shared cache store the response. `private="Set-Cookie"` hides only that header. */
function keptPrivate(control: HeaderValue | undefined): string {
  if (control === undefined || control === 'private') return 'private';
  const directives = `${control}`.match(/(?:"[^"]*"|[^,])+/g)?.map((directive) => directive.trim()) ?? [];
  const kept = directives.filter((directive) => !/^(public$|private=|$)/i.test(directive));
  return (kept.some((directive) => /^(private|no-store)$/i.test(directive)) ? kept : ['private', ...kept]).join(', ');
}

/** Keeps a response out of shared caches. `isOwn` says which headers for a CDN the route has set itself. */
export function makePrivate(response: HttpResponse, isOwn: (name: string) => boolean): void {
  const control = response.getHeader('cache-control');
  const kept = keptPrivate(control);
  if (kept !== control) setHeader(response, 'Cache-Control', kept);
  for (const name of FOR_CDNS) if (response.getHeader(name) !== undefined && !isOwn(name)) response.removeHeader(name);
}

/** Lets no other cache keep a response, whatever is said later. */
export function forbidKeeping(response: HttpResponse, control: 'no-store' | 'private, no-store'): void {
  const forbid: Revise = (target) => {
    setHeader(target, 'Cache-Control', control);
    for (const name of ['expires', ...FOR_CDNS]) target.removeHeader(name);
  };
  forbid(response);
  onLifetimeSet(response, forbid);
}

/** Calls back whenever an interceptor, a filter or a hook says how long the response may be kept. */
export function onLifetimeSet(response: HttpResponse, revise: Revise): void {
  onHeaderSet(response, (target, name) => LIFETIMES.has(name) && revise(target));
}
