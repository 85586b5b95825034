import type { Log } from '../../support/log.js';
import type { Ignored } from '../http/neutral-names.js';
import { ADDRESS, ALL_HEADERS } from '../internals/caller-watch.js';
import { needsVary, tellsOfCaller } from './request-signature.js';

/** The neutral parts of a request that one route's responses depend on. The list only grows. */
export class Varied {
  /** As `signatureOf` takes them. */
  names: readonly string[] = [];

  constructor(
    private readonly ignored: Ignored,
    private readonly log: Log,
    private readonly where: string,
  ) {}

  /** Adds headers that the route takes, or that `Vary` names. */
  addDeclared(headers: readonly string[]): void {
    this.add(headers.filter((name) => needsVary(name, this.ignored)));
  }

  /** Adds what a `CallerWatch` saw, so that a response goes only to requests in which the app would read the same. */
  addRead(reads: readonly string[]): void {
    const headers = reads.includes(ALL_HEADERS) ? [ALL_HEADERS] : this.telling(reads);
    const added = this.add(reads.includes(ADDRESS) ? [ADDRESS, ...headers] : headers);
    if (added.length === 0) return;
    this.log.warnOnce(
      `edge reads ${this.where}`,
      `${this.where} has a response at the edge for each value of ${added.map(shown).join(', ')}, which the app ` +
        'reads. If it does so only to log or to count, write edge: { ignoreReads: true }.',
    );
  }

  /** The neutral ones among these headers that could tell one caller from another. */
  private telling(headers: readonly string[]): string[] {
    return headers.filter((name) => needsVary(name, this.ignored) && tellsOfCaller(name));
  }

  private add(names: readonly string[]): string[] {
    const added = names.filter((name) => !this.names.includes(name));
    if (added.length > 0) this.names = [...this.names, ...added];
    return added;
  }
}

function shown(name: string): string {
  return { [ADDRESS]: 'the address', [ALL_HEADERS]: 'every header' }[name] ?? JSON.stringify(name);
}
