import type { HeaderValue, HttpResponse } from './messages.js';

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
  return hasDirective(control, 'max-age', 's-maxage') || response.getHeader('expires') !== undefined;
}

/** The route's own `Cache-Control` with `private` added, unless it already says who may store the response. */
export function keptPrivate(own: HeaderValue | undefined): string {
  if (own === undefined) return 'private';
  return hasDirective(own, 'private', 'public', 'no-store') ? `${own}` : `private, ${own}`;
}
