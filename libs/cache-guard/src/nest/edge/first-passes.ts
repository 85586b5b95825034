import type { Snapshot } from '../../values/snapshot.js';

const MOST_BYTES = 4 * 2 ** 20;
const MOST_NOTED = 20_000;
/** About what a pass takes besides its texts. */
const PASS_BYTES = 300;

/** What one request came to on its way through the whole app. */
export interface Pass {
  readonly url: string;
  /** The key and partition that it read. */
  readonly owner: string;
  /** Tells one load of the entry from the next. */
  readonly snapshot: WeakRef<Snapshot>;
  /** The `summary` of its response. */
  readonly summary: string;
}

/** The passes that wait for a second one. They hold no body, and requests that never repeat cannot make them grow. */
export class FirstPasses {
  private readonly byRequest = new Map<string, Pass>();
  private readonly awaitedUrls = new Set<string>();
  private bytes = 0;
  /** The hashes of recent requests, from the time that the passes first overflowed. */
  private noted: Set<string> | undefined;

  /**
   * Whether to capture this request's response, which means hashing its body. An app that gets many requests which
   * never come again spends that only on those that have come before.
   */
  admits(request: string): boolean {
    if (!this.noted || this.noted.has(request)) return true;
    if (this.noted.size >= MOST_NOTED) this.noted.clear();
    this.noted.add(request);
    return false;
  }

  /** Whether a request for this URL may be a second pass. */
  awaits(url: string): boolean {
    return this.awaitedUrls.has(url);
  }

  /** Says that such a request has come. Should it come to nothing, a later first pass renews the wait. */
  endWait(url: string): void {
    this.awaitedUrls.delete(url);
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
      this.noted ??= new Set();
    }
    this.byRequest.set(request, pass);
    this.awaitedUrls.add(pass.url);
    this.bytes += bytesOf(pass);
  }
}

function bytesOf({ url, owner, summary }: Pass): number {
  return PASS_BYTES + url.length + owner.length + summary.length;
}
