import type { IncomingMessage } from 'node:http';
import type { Cache } from '../../core/cache.js';
import type { Policy } from '../../core/policy/policy.js';
import type { Attachment } from '../../core/tiers/local-tier.js';
import type { Ignored } from '../http/neutral-names.js';
import { arrivalUrl } from '../internals/http-server.js';
import { KeptResponse } from './kept-response.js';
import { signatureOf } from './request-signature.js';
import { differenceOf, type SentResponse } from './sent-response.js';
import type { Varied } from './varied.js';

/** How many responses one entry keeps. One more replaces the oldest. */
const MOST_VARIANTS = 32;
/** How many shapes one response answers. One more replaces the oldest. */
const MOST_SHAPES = 64;
/** About what a variant's objects and its places in the maps take. */
const VARIANT_BYTES = 1500;
const SHAPE_BYTES = 50;

/** The route that a response came from. */
export interface Origin {
  readonly policy: Policy;
  readonly varied: Varied;
  readonly isOn: boolean;
}

/** A kept response, with the requests that it answers and the entry that it was made from. */
export interface Variant {
  readonly resource: Resource;
  readonly signature: string;
  /**
   * Those of the requests that the app has answered so; undefined if any will do. No watch can see a test such as
   * `Object.hasOwn(headers, name)`, short of a proxy, which would break an app that clones its headers.
   */
  readonly shapes: ReadonlySet<string> | undefined;
  readonly response: KeptResponse;
  readonly summary: string;
  readonly entryId: string;
  readonly origin: Origin;
}

/** The variant that has a request's signature. */
export interface Match {
  readonly variant: Variant;
  /** Only the app can show whether a request of this shape gets the same. */
  readonly isNewShape: boolean;
}

/** The variants of one URL, which may belong to several entries and routes. */
interface Resource {
  readonly url: string;
  readonly varied: readonly string[];
  readonly bySignature: Map<string, Variant>;
}

/** The variants of one entry. */
interface Kept extends Attachment {
  readonly variants: readonly Variant[];
}

/** The kept responses of one app. L1 counts their bytes, and takes them out of here when their entry leaves it. */
export class ResponseStore {
  private readonly byUrl = new Map<string, Resource>();
  private readonly byEntry = new Map<string, Kept>();

  constructor(
    private readonly cache: Cache,
    private readonly ignored: Ignored,
  ) {}

  /** The variant for a request that arrived with this URL. Its entry may have expired, or been invalidated by tag. */
  find(url: string, request: IncomingMessage): Match | undefined {
    const resource = this.byUrl.get(url);
    const signature = resource && signatureOf(request, resource.varied, this.ignored);
    const variant = signature && resource.bySignature.get(signature.text);
    return variant && { variant, isNewShape: variant.shapes?.has(signature.shape) === false };
  }

  /** Keeps a response beside an entry that is in L1, if there is room for both. */
  keep(request: IncomingMessage, sent: SentResponse, entryId: string, origin: Origin, fitsAnyShape: boolean): void {
    const url = arrivalUrl(request)!;
    const resource = this.resourceFor(url, origin);
    const { text: signature, shape } = signatureOf(request, resource.varied, this.ignored)!;
    const replaced = resource.bySignature.get(signature);
    const known = isSame(replaced, entryId, sent) ? [...(replaced!.shapes ?? [])] : [];
    const shapes = fitsAnyShape ? undefined : new Set([...known.slice(1 - MOST_SHAPES), shape]);
    const old = this.byEntry.get(entryId);
    const before = old?.variants ?? [];
    const others = before.filter((other) => other !== replaced).slice(1 - MOST_VARIANTS);
    const response = new KeptResponse(
      sent,
      others.map((other) => other.response),
    );
    const variant = { resource, signature, shapes, response, summary: sent.summary, entryId, origin };
    const variants = [...others, variant];
    const kept = { variants, bytes: bytesOf(variants), release: this.releaseOf(entryId) };
    if (!this.cache.memory.attach(entryId, kept, old)) return;
    for (const other of before) if (!others.includes(other)) this.unindex(other);
    this.byEntry.set(entryId, kept);
    this.byUrl.set(url, resource);
    resource.bySignature.set(signature, variant);
  }

  /** Signatures that were made without one of the route's headers are of no use, so the URL then starts afresh. */
  private resourceFor(url: string, { varied: { names } }: Origin): Resource {
    const known = this.byUrl.get(url);
    if (known && names.every((name) => known.varied.includes(name))) return known;
    return { url, varied: [...new Set([...(known?.varied ?? []), ...names])], bySignature: new Map() };
  }

  // Apart from `keep`, so that the function holds on to none of its variables.
  private releaseOf(entryId: string): () => void {
    return () => {
      for (const variant of this.byEntry.get(entryId)!.variants) this.unindex(variant);
      this.byEntry.delete(entryId);
    };
  }

  private unindex(variant: Variant): void {
    const { resource, signature } = variant;
    if (resource.bySignature.get(signature) === variant) resource.bySignature.delete(signature);
    if (resource.bySignature.size === 0 && this.byUrl.get(resource.url) === resource) this.byUrl.delete(resource.url);
  }
}

/** Whether a variant holds this very response, from this entry. */
export function isSame(variant: Variant | undefined, entryId: string, sent: SentResponse): boolean {
  return variant?.entryId === entryId && differenceOf(variant.summary, sent.summary) === undefined;
}

function bytesOf(variants: readonly Variant[]): number {
  let bytes = 0;
  for (const body of new Set(variants.map(({ response }) => response.body))) bytes += body.length;
  for (const { resource, signature, shapes, response, summary } of variants) {
    bytes += VARIANT_BYTES + resource.url.length + signature.length + response.headerBytes + summary.length;
    for (const shape of shapes ?? []) bytes += SHAPE_BYTES + shape.length;
  }
  return bytes;
}
