import type { IncomingMessage } from 'node:http';
import { VersioningType } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';
import type { Log } from '../../support/log.js';
import { namesCredential } from '../http/credentials.js';
import { cookieName, cookiePairs, parameterName } from '../http/messages.js';
import type { Ignored } from '../http/neutral-names.js';
import { ALL_HEADERS, arrivalUrl } from '../internals/http-server.js';
import { PARAM, type MethodInfo } from '../internals/method-info.js';

/** How the name of a header or parameter ends if it chooses among responses, and does not say who is asking. */
const CHOICES = `origin range host prefix prefer version v tenant lang language locale currency country ipcountry region
  timezone tz theme format platform requested-with page limit offset sort`.split(/\s+/);
const CHOICE = new RegExp(`^(accept|sec-ch)($|-)|(^|[-_])(${CHOICES.join('|')})([-_]id)?$`);
/** A flag or a count, which is too easy to guess for a secret. */
const PLAIN_VALUE = /^(\d{0,5}|true|false)$/;
const LONGEST_FLAG = 12;
const MOST_READ = 100;

/**
 * Finds the requests to one route that carry something like a credential. Only the app knows whether that still holds,
 * so no response to them is kept. A hit needs no check: it agrees with a kept request in all that is looked at here.
 */
export class CredentialCheck {
  /** The headers that the app has been seen to read. */
  private readonly read = new Set<string>();
  /** The parameters that the route takes. `undefined` stands for all. */
  private readonly taken: unknown[];

  constructor(
    private readonly route: { info: MethodInfo; where: string; ignoreReads?: boolean },
    private readonly app: { readonly ignored: Ignored; readonly config: ApplicationConfig },
    private readonly log: Log,
  ) {
    const { info, ignoreReads } = route;
    const queries = info.params.filter(({ type }) => type === PARAM.query);
    this.taken = ignoreReads ? [undefined] : queries.map(({ data }) => (typeof data === 'string' ? data : undefined));
  }

  /** Adds what a `CallerWatch` saw. */
  addRead(reads: readonly string[]): void {
    for (const name of reads) this.read.add(this.read.size < MOST_READ ? name : ALL_HEADERS);
  }

  /** Whether the request must always go to the app. The log says why, once. */
  objectsTo(request: IncomingMessage): boolean {
    const found = this.inHeaders(request) ?? this.inQuery(arrivalUrl(request)!);
    if (found === undefined) return false;
    this.log.warnOnce(
      `edge credentials ${this.route.where}`,
      `${this.route.where} is not answered at the edge for requests with ${found}, which may be a credential.`,
    );
    return true;
  }

  private inHeaders({ rawHeaders }: IncomingMessage): string | undefined {
    for (let index = 0; index < rawHeaders.length; index += 2) {
      const name = rawHeaders[index]!.toLowerCase();
      const isRead = this.read.has(name) || this.read.has(ALL_HEADERS);
      if (name === 'cookie') {
        const cookies = isRead ? cookiePairs(rawHeaders[index + 1]) : [];
        if (cookies.map(cookieName).some(namesCredential)) return 'a cookie that the app reads';
      } else if (this.app.ignored.headers.has(name)) {
        if (isRead && namesCredential(name)) return `the header ${shown(name)}`;
      } else if (namesCredential(name) || (isRead && !CHOICE.test(name) && !this.choosesVersion(name))) {
        return `the header ${shown(name)}`;
      }
    }
    return undefined;
  }

  private choosesVersion(header: string): boolean {
    const versioning = this.app.config.getVersioning();
    return versioning?.type === VersioningType.HEADER && versioning.header.toLowerCase() === header;
  }

  /** Reads of the query cannot be watched. A parameter that the route does not take is there for middleware or a guard. */
  private inQuery(url: string): string | undefined {
    const start = url.indexOf('?') + 1;
    for (const pair of start === 0 ? [] : url.slice(start).split('&')) {
      const name = parameterName(pair);
      if (namesCredential(name) && pair.includes('=')) return `the parameter ${shown(name)}`;
      if (this.taken.includes(name) || this.taken.includes(undefined) || this.app.ignored.query.has(name)) continue;
      const value = pair.includes('=') ? pair.slice(pair.indexOf('=') + 1) : undefined;
      // Without a value, the name itself may be the secret.
      const isPlain = value === undefined ? name.length <= LONGEST_FLAG : CHOICE.test(name) || PLAIN_VALUE.test(value);
      if (!isPlain) return 'a parameter that the route does not take';
    }
    return undefined;
  }
}

function shown(name: string): string {
  return JSON.stringify(name.slice(0, 60));
}
