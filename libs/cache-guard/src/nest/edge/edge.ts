import type { IncomingMessage } from 'node:http';
import { HttpStatus } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';
import type { Cache } from '../../core/cache.js';
import type { CacheResult } from '../../core/model/cache-result.js';
import type { Policy } from '../../core/policy/policy.js';
import { isContextInput } from '../../inputs/context-values.js';
import { inputsIn } from '../../inputs/inputs.js';
import { BoundedMap } from '../../support/collections.js';
import { digest } from '../../values/digest.js';
import type { Snapshot } from '../../values/snapshot.js';
import { credentialInPath } from '../http/credentials.js';
import type { HttpResponse } from '../http/messages.js';
import type { Ignored } from '../http/neutral-names.js';
import {
  ADDRESS,
  ALL_HEADERS,
  answerFirst,
  arrivalUrl,
  CallerWatch,
  captureResponse,
  isOpenServer,
  nodeResponseOf,
  serverOf,
  type Responder,
} from '../internals/http-server.js';
import { PARAM, type MethodInfo } from '../internals/method-info.js';
import type { Patches } from '../internals/patches.js';
import { guardsOf } from '../internals/route-metadata.js';
import { misuse } from '../misuse.js';
import { CredentialCheck } from './credential-check.js';
import { ResponseStore, type Origin } from './response-store.js';
import { differenceOf, SentResponse } from './sent-response.js';

/** A route with the `edge` option. */
interface EdgeDeclaration {
  readonly info: MethodInfo;
  readonly where: string;
  readonly policy: Policy;
  readonly skipGuards?: boolean;
  readonly ignoreReads?: boolean;
}

/** Answers repeated requests to `edge` routes at the HTTP server. An app with no such route keeps its server untouched. */
export class Edge {
  readonly store: ResponseStore;
  readonly firstPasses = new FirstPasses();
  readonly watches = new WeakMap<IncomingMessage, CallerWatch>();
  private readonly routes: EdgeRoute[] = [];
  private readonly servers = new WeakSet<object>();
  private isStopped = false;

  constructor(
    readonly cache: Cache,
    readonly config: ApplicationConfig,
    readonly ignored: Ignored,
    private readonly patches: Patches,
  ) {
    this.store = new ResponseStore(cache, ignored);
  }

  add(declaration: EdgeDeclaration): EdgeRoute {
    const route = new EdgeRoute(declaration, this);
    this.routes.push(route);
    return route;
  }

  /** Throws for a guard that would be skipped. Call it once the app's routes and global guards are known. */
  start(server: unknown): void {
    for (const { guardProblem, declaration } of this.routes)
      if (guardProblem) throw misuse(declaration.where, guardProblem);
    if (this.cache.enabled && this.routes.some((route) => route.isOn)) this.serve(server);
  }

  /** Answers on this server too, from now on. */
  serve(server: unknown): void {
    if (!isOpenServer(server) || this.servers.has(server)) return;
    this.servers.add(server);
    this.patches.apply(() => answerFirst(server, this.respond));
  }

  /** Leaves every later request to the app. */
  stop(): void {
    this.isStopped = true;
  }

  private readonly respond: Responder = (request, response) => {
    if (this.isStopped) return undefined;
    const { store, firstPasses } = this;
    const url = request.url!;
    const match = store.find(url, request);
    const isOn = match?.kept.origin.isOn;
    const send = isOn && !match.isNewShape ? match.kept.answer(request, response, this.cache) : undefined;
    if (send || request.method !== 'GET') return send;
    // A watch must begin before any middleware, when the route is not known, and is too slow for every request.
    const mayBeKept =
      (isOn && match.isNewShape) ||
      // Should this pass come to nothing, a later first pass renews the wait.
      (firstPasses.awaitedUrls.has(url) && store.signatureOf(request, []) && firstPasses.awaitedUrls.delete(url));
    if (mayBeKept) this.watches.set(request, new CallerWatch(request, response));
    return undefined;
  };
}

/** The entry that a response was made from. */
interface Source {
  readonly id: string;
  readonly owner: string;
  readonly snapshot: Snapshot;
  readonly notes: unknown;
}

/** Watches one route's responses, and keeps the one that two passes through the whole app agree on. */
export class EdgeRoute implements Origin {
  readonly policy: Policy;
  varied: readonly string[] = [];
  isOn = true;
  private readonly credentials: CredentialCheck;

  constructor(
    readonly declaration: EdgeDeclaration,
    private readonly edge: Edge,
  ) {
    this.policy = declaration.policy;
    this.credentials = new CredentialCheck(declaration, edge, edge.cache.log);
    const headerParams = declaration.info.params.filter(({ type, data }) => type === PARAM.header && data);
    this.varyByNamed(headerParams.map(({ data }) => `${data}`.toLowerCase()));
    if (!this.policy.memory) this.turnOff('"memory" is false, and responses are kept only beside an entry in memory');
    const secret = credentialInPath(declaration.info);
    if (secret) this.turnOff(`its path has ":${secret}", which may be a credential`);
  }

  /** What is wrong, if the route has a guard that it may not skip. */
  get guardProblem(): string | undefined {
    const [guard] = this.declaration.skipGuards ? [] : guardsOf(this.edge.config, this.declaration.info);
    const cure = 'If it lets every anonymous request pass, write edge: { skipGuards: true }. Else remove "edge"';
    const named = guard === Object ? 'a guard with no class, such as nestjs-cls adds' : `the guard ${guard?.name}`;
    return guard && `"edge" would skip ${named}. ${cure}`;
  }

  /** Is told of each result that the route is about to send, in the async context of its request. */
  observe(platformResponse: HttpResponse, key: string, { id, snapshot, status, notes, ageMs }: CacheResult): void {
    const { cache, firstPasses, store, watches } = this.edge;
    const response = this.isOn && snapshot && status !== 'STALE' ? nodeResponseOf(platformResponse) : undefined;
    if (!response || response.headersSent) return;
    const request = response.req;
    const url = arrivalUrl(request);
    // An app may have more servers than its adapter knows of, as Fastify has for each address of `localhost`.
    if (url === undefined) return this.edge.serve(serverOf(request));
    if (request.method === 'HEAD') return store.find(url, request)?.kept.allowHead(this);
    const watch = watches.get(request);
    const hashIfAnonymous = (): string | undefined => {
      const hash = this.hashOf(request);
      return hash === undefined || this.credentials.objectsTo(request) ? undefined : hash;
    };
    const hash = watch ? watch.aside(hashIfAnonymous) : hashIfAnonymous();
    if (hash === undefined || !firstPasses.admits(hash)) return;
    const owner = cache.reader.idOf(key, this.policy);
    if (id === undefined || owner === undefined) return;
    captureResponse(response, (wire) =>
      this.compare(request, new SentResponse(wire, ageMs), { id, owner, snapshot: snapshot!, notes }, watch),
    );
  }

  /** Without a watch a pass can only be a first one, since nothing shows which requests would get the same. */
  private compare(request: IncomingMessage, sent: SentResponse, source: Source, watch: CallerWatch | undefined): void {
    const { id, owner, snapshot, notes } = source;
    const { cache, firstPasses, store } = this.edge;
    const objection = sent.objection ?? this.guardProblem;
    if (objection) return this.turnOff(objection);
    if (!this.isOn || cache.local.peek(id)?.snapshot !== snapshot || !sent.isWhole) return;

    this.varyByNamed(sent.varied);
    const isRefusal = sent.wire.status >= HttpStatus.BAD_REQUEST;
    // An entry that depends on the async context shows that the app's reads may be more than for its log.
    const ignoresReads = !!this.declaration.ignoreReads && !inputsIn(notes)?.names.some(isContextInput);
    if (watch && !ignoresReads && !isRefusal) {
      const { reads } = watch;
      this.varyByRead(reads);
      this.credentials.addRead(reads);
      if (this.credentials.objectsTo(request)) return;
    }
    const [hash, url] = [this.hashOf(request)!, arrivalUrl(request)!];
    const keep = (): void => store.keep(request, sent, id, this, ignoresReads);
    // A kept response has had its two passes, so one is enough for a new shape.
    if (watch && store.find(url, request)?.kept.holds(id, sent)) return keep();
    const pass = { url, owner, snapshot: new WeakRef(snapshot), summary: sent.summary };
    const first = firstPasses.take(hash);
    if (!first || !watch) return firstPasses.add(hash, pass);
    if (first.owner !== owner) return this.turnOff('two equal requests had different keys or partitions');
    const difference = differenceOf(first.summary, pass.summary);
    if (difference && first.snapshot.deref() === snapshot)
      return this.turnOff(`two responses from one entry differed in their ${difference}`);
    if (difference || isRefusal) firstPasses.add(hash, pass);
    else keep();
  }

  /** Adds the neutral headers that the route takes, or that `Vary` names. */
  private varyByNamed(headers: readonly string[]): void {
    this.varyBy(headers.filter((name) => this.edge.store.headerNamed(name).isNeutral));
  }

  /** Adds what a `CallerWatch` saw, so that a response goes only to requests in which the app would read the same. */
  private varyByRead(reads: readonly string[]): void {
    const { cache, store } = this.edge;
    const { where } = this.declaration;
    const telling = reads.filter((name) => store.headerNamed(name).tellsOfCaller);
    const headers = reads.includes(ALL_HEADERS) ? [ALL_HEADERS] : telling;
    const added = this.varyBy(reads.includes(ADDRESS) ? [ADDRESS, ...headers] : headers);
    if (added.length === 0) return;
    const shown = added.map(
      (name) => ({ [ADDRESS]: 'the address', [ALL_HEADERS]: 'every header' })[name] ?? JSON.stringify(name),
    );
    cache.log.warnOnce(
      `edge reads ${where}`,
      `${where} has a response at the edge for each value of ${shown.join(', ')}, which the app reads. If it does so ` +
        'only to log or to count, write edge: { ignoreReads: true }.',
    );
  }

  /** Returns the names that are new. */
  private varyBy(names: readonly string[]): string[] {
    const added = names.filter((name) => !this.varied.includes(name));
    this.varied = [...this.varied, ...added];
    return added;
  }

  /** Equal for requests that would share a response; undefined for one that always goes to the app. */
  private hashOf(request: IncomingMessage): string | undefined {
    const signature = this.edge.store.signatureOf(request, this.varied);
    return signature && digest(`${this.declaration.where} ${arrivalUrl(request)} ${signature.text}`);
  }

  private turnOff(reason: string): void {
    if (this.isOn) this.edge.cache.log.warn(`${this.declaration.where} is not answered at the edge: ${reason}.`);
    this.isOn = false;
  }
}

const MOST_BYTES = 4 * 2 ** 20;
const MOST_NOTED = 20_000;
/** About what a pass takes besides its texts. */
const PASS_BYTES = 300;

/** What one request came to on its way through the whole app. */
interface Pass {
  readonly url: string;
  /** The key and partition that it read. */
  readonly owner: string;
  /** Tells one load of the entry from the next. */
  readonly snapshot: WeakRef<Snapshot>;
  /** The `summary` of its response. */
  readonly summary: string;
}

/** The passes that wait for a second one. They hold no body, and requests that never repeat cannot make them grow. */
class FirstPasses {
  /** The URLs for which the next request may be a second pass. */
  readonly awaitedUrls = new Set<string>();
  private readonly byRequest = new Map<string, Pass>();
  private bytes = 0;
  /** The hashes of recent requests, from the time that the passes first overflowed. */
  private noted: BoundedMap<string, true> | undefined;

  /**
   * Whether to capture this request's response, which means hashing its body. An app that gets many requests which
   * never come again spends that only on those that have come before.
   */
  admits(request: string): boolean {
    if (!this.noted || this.noted.has(request)) return true;
    this.noted.set(request, true);
    return false;
  }

  /** Removes and returns the pass of the request with this hash. */
  take(request: string): Pass | undefined {
    const pass = this.byRequest.get(request);
    if (!pass) return undefined;
    this.bytes -= bytesOf(pass);
    this.awaitedUrls.delete(pass.url);
    this.byRequest.delete(request);
    return pass;
  }

  /** Adds the pass of a request that has none. */
  add(request: string, pass: Pass): void {
    if (this.bytes > MOST_BYTES) {
      this.byRequest.clear();
      this.awaitedUrls.clear();
      this.bytes = 0;
      this.noted ??= new BoundedMap(MOST_NOTED);
    }
    this.byRequest.set(request, pass);
    this.awaitedUrls.add(pass.url);
    this.bytes += bytesOf(pass);
  }
}

function bytesOf({ url, owner, summary }: Pass): number {
  return PASS_BYTES + url.length + owner.length + summary.length;
}
