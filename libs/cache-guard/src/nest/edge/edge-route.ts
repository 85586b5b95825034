import type { IncomingMessage } from 'node:http';
import { HttpStatus } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';
import type { Cache } from '../../core/cache.js';
import type { CacheResult } from '../../core/model/cache-result.js';
import type { Policy } from '../../core/policy/policy.js';
import { isContextInput } from '../../inputs/context-values.js';
import { inputsIn } from '../../inputs/inputs.js';
import { digest } from '../../values/digest.js';
import type { Snapshot } from '../../values/snapshot.js';
import { credentialInPath } from '../http/credentials.js';
import type { HttpResponse } from '../http/messages.js';
import type { Ignored } from '../http/neutral-names.js';
import type { CallerWatch } from '../internals/caller-watch.js';
import { arrivalUrl, nodeResponseOf, serverOf } from '../internals/http-server.js';
import { PARAM, type MethodInfo } from '../internals/method-info.js';
import { guardsOf } from '../internals/route-metadata.js';
import { captureResponse } from '../internals/wire-response.js';
import { CredentialCheck } from './credential-check.js';
import type { FirstPasses } from './first-passes.js';
import { signatureOf } from './request-signature.js';
import { isSame, type Origin, type ResponseStore } from './response-store.js';
import { differenceOf, SentResponse } from './sent-response.js';
import { Varied } from './varied.js';

/** A route with the `edge` option. */
export interface EdgeDeclaration {
  readonly info: MethodInfo;
  readonly where: string;
  readonly policy: Policy;
  readonly skipGuards?: boolean;
  readonly ignoreReads?: boolean;
}

/** What the edge routes of one app share. */
export interface EdgeParts {
  readonly cache: Cache;
  readonly config: ApplicationConfig;
  readonly ignored: Ignored;
  readonly store: ResponseStore;
  readonly firstPasses: FirstPasses;
  readonly watches: WeakMap<IncomingMessage, CallerWatch>;
  /** Answers on this server too, from now on. */
  serve(server: unknown): void;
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
  readonly varied: Varied;
  isOn = true;
  private readonly credentials: CredentialCheck;

  constructor(
    readonly declaration: EdgeDeclaration,
    private readonly parts: EdgeParts,
  ) {
    this.policy = declaration.policy;
    this.varied = new Varied(parts.ignored, parts.cache.log, declaration.where);
    this.credentials = new CredentialCheck(declaration, parts, parts.cache.log);
    const headerParams = declaration.info.params.filter(({ type, data }) => type === PARAM.header && data);
    this.varied.addDeclared(headerParams.map(({ data }) => `${data}`.toLowerCase()));
    if (!this.policy.memory) this.turnOff('"memory" is false, and responses are kept only beside an entry in memory');
    const secret = credentialInPath(declaration.info);
    if (secret) this.turnOff(`its path has ":${secret}", which may be a credential`);
  }

  /** What is wrong, if the route has a guard that it may not skip. */
  get guardProblem(): string | undefined {
    const [guard] = this.declaration.skipGuards ? [] : guardsOf(this.parts.config, this.declaration.info);
    const cure = 'If it lets every anonymous request pass, write edge: { skipGuards: true }. Else remove "edge"';
    const named = guard === Object ? 'a guard with no class, such as nestjs-cls adds' : `the guard ${guard?.name}`;
    return guard && `"edge" would skip ${named}. ${cure}`;
  }

  /** Is told of each result that the route is about to send, in the async context of its request. */
  observe(platformResponse: HttpResponse, key: string, { id, snapshot, status, notes, ageMs }: CacheResult): void {
    const { cache, firstPasses, watches } = this.parts;
    const response = this.isOn && snapshot && status !== 'STALE' ? nodeResponseOf(platformResponse) : undefined;
    if (!response || response.headersSent) return;
    const request = response.req;
    // An app may have more servers than its adapter knows of, as Fastify has for each address of `localhost`.
    if (arrivalUrl(request) === undefined) return this.parts.serve(serverOf(request));
    if (request.method === 'HEAD') return this.allowHead(request);
    const watch = watches.get(request);
    const hashIfAnonymous = (): string | undefined => {
      const hash = this.hashOf(request);
      return hash === undefined || this.credentials.objectsTo(request) ? undefined : hash;
    };
    const hash = watch ? watch.aside(hashIfAnonymous) : hashIfAnonymous();
    if (hash === undefined || !firstPasses.admits(hash)) return;
    const owner = cache.idOf(key, this.policy);
    if (id === undefined || owner === undefined) return;
    captureResponse(response, (wire) =>
      this.compare(request, new SentResponse(wire, ageMs), { id, owner, snapshot: snapshot!, notes }, watch),
    );
  }

  private allowHead(request: IncomingMessage): void {
    const variant = this.parts.store.find(arrivalUrl(request)!, request)?.variant;
    if (variant?.origin === this) variant.response.allowHead();
  }

  /** Without a watch a pass can only be a first one, since nothing shows which requests would get the same. */
  private compare(request: IncomingMessage, sent: SentResponse, source: Source, watch: CallerWatch | undefined): void {
    const { id, owner, snapshot, notes } = source;
    const { cache, firstPasses, store } = this.parts;
    const objection = sent.objection ?? this.guardProblem;
    if (objection) return this.turnOff(objection);
    if (!this.isOn || cache.memory.peek(id)?.snapshot !== snapshot || !sent.isWhole) return;

    this.varied.addDeclared(sent.varied);
    const isRefusal = sent.wire.status >= HttpStatus.BAD_REQUEST;
    // An entry that depends on the async context shows that the app's reads may be more than for its log.
    const isIgnored = this.declaration.ignoreReads && !inputsIn(notes)?.names.some(isContextInput);
    const heeded = isIgnored ? undefined : watch;
    if (heeded && !isRefusal) {
      const { reads } = heeded;
      this.varied.addRead(reads);
      this.credentials.addRead(reads);
      if (this.credentials.objectsTo(request)) return;
    }
    const [hash, url] = [this.hashOf(request)!, arrivalUrl(request)!];
    const keep = (): void => store.keep(request, sent, id, this, !heeded);
    // A kept response has had its two passes, so one is enough for a new shape.
    if (watch && isSame(store.find(url, request)?.variant, id, sent)) return keep();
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

  /** Equal for requests that would share a response; undefined for one that always takes the usual way. */
  private hashOf(request: IncomingMessage): string | undefined {
    const signature = signatureOf(request, this.varied.names, this.parts.ignored);
    return signature && digest(`${this.declaration.where} ${arrivalUrl(request)} ${signature.text}`);
  }

  private turnOff(reason: string): void {
    if (this.isOn) this.parts.cache.log.warn(`${this.declaration.where} is not answered at the edge: ${reason}.`);
    this.isOn = false;
  }
}
