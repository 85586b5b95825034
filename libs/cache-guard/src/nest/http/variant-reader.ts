import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Cache } from '../../core/cache.js';
import type { CacheResult } from '../../core/model/cache-result.js';
import type { LoadContext, Loader } from '../../core/model/loader.js';
import type { Policy } from '../../core/policy/policy.js';
import type { Explain } from '../../core/telemetry/explanation.js';
import { digest } from '../../values/keys.js';
import { InputRecorder } from './input-recorder.js';
import type { HttpRequest } from './messages.js';
import type { PrivateScope } from './private-scope.js';
import { fingerprintOf, inputsOf, type Inputs } from './request-inputs.js';
import type { ResponseMeta } from './response-meta.js';

const MOST_INPUTS = 64;
const MOST_LOOKUPS = 3;
const NO_NAMES: readonly string[] = [];

/** What a route adds to a read: its response, which may name inputs of its own with `Vary`. */
export interface ResponseSource {
  /** After a load: the status and headers that the handler set. */
  readonly meta: ResponseMeta | undefined;
  /** After a load: the request headers that the handler named in `Vary`. */
  readonly varied: Inputs | undefined;
  /** Is told the variant of each lookup, the last of which gives the result. */
  select(variant: string): void;
  /** Whether a stored response may be sent at all. */
  accepts(meta: ResponseMeta): boolean;
}

/** One caller's read of a key. */
export interface VariantRead {
  readonly key: string;
  /** The variant that the scope gave. */
  readonly variant: string;
  readonly args: readonly unknown[];
  readonly loader: Loader;
  readonly response?: ResponseSource;
  readonly explain?: Explain | undefined;
}

/** Where one lookup goes. */
interface Selection {
  readonly variant: string;
  /** The inputs that the variant has; `undefined` for a variant that nobody will read again. */
  readonly covered: readonly string[] | undefined;
}

/** What the load of one lookup needs. It has no request unless that is watched, since a refresh may keep it. */
interface Load {
  readonly watched: HttpRequest | undefined;
  readonly covered: Selection['covered'];
  readonly response?: ResponseSource;
  /** Whether those who read the entry will check its inputs. */
  readonly isCheckable: boolean;
}

/**
 * Selects among the responses of one method as an HTTP cache does with `Vary` (RFC 9111, 4.1). An entry records the
 * inputs that its handler read or named, and answers only requests that agree in them. Any other request goes on to a
 * variant that has those inputs, and once they are known it goes there first.
 */
export class VariantReader {
  /** The inputs that this method's last load, and the entries found since, depended on. */
  private names = NO_NAMES;
  /** Their fingerprint in the first such entry, which stays under the scope's own variant. */
  private primary: string | undefined;
  /** A caller whose own handler ran takes that result unchecked, so that it never runs twice. */
  private readonly begun = new WeakSet<Load>();

  constructor(
    private readonly cache: Cache,
    private readonly policy: Policy,
    private readonly scope: PrivateScope | undefined,
    private readonly queryReads = 0,
  ) {}

  /** The result for this request: at once on an L1 hit. It may throw. */
  result(request: HttpRequest, read: VariantRead, attempt = 0): CacheResult | Promise<CacheResult> {
    const { variant, covered } = this.select(request, read.variant, attempt);
    read.response?.select(variant);
    const load = { watched: this.scope && request, covered, response: read.response, isCheckable: true };
    const loader = this.loaderOf(load, read.loader);
    const result = this.cache.result(read.key, variant, this.policy, loader, read.args, read.explain);
    const checked = (found: CacheResult): CacheResult | Promise<CacheResult> =>
      (this.begun.has(load) && found.status === 'MISS') || this.matches(request, read, found)
        ? found
        : this.result(request, read, attempt + 1);
    return 'then' in result ? result.then(checked) : checked(result);
  }

  /** For a batch, whose entries cannot be checked one by one: its variant, and a wrapper for its loads. */
  forBatch(
    request: HttpRequest,
    scoped: string,
  ): { variant: string; load: (context: LoadContext, run: () => unknown) => Promise<unknown> } {
    const { variant, covered } = this.select(request, scoped, this.names.length > 0 ? 1 : 0);
    return {
      variant,
      load: (context, run) => this.load({ watched: request, covered, isCheckable: false }, context, run),
    };
  }

  private select(request: HttpRequest, scoped: string, attempt: number): Selection {
    const { names } = this;
    if (attempt === 0 && names.length === 0) return { variant: scoped, covered: NO_NAMES };
    const fingerprint = attempt < MOST_LOOKUPS ? this.fingerprint(request, names) : undefined;
    if (fingerprint === undefined) return { variant: randomUUID(), covered: undefined };
    if (attempt === 0 && fingerprint === this.primary) return { variant: scoped, covered: NO_NAMES };
    return { variant: digest(`${scoped}+${fingerprint}`), covered: names };
  }

  private matches(request: HttpRequest, { response }: VariantRead, result: CacheResult): boolean {
    const meta = result.notes as ResponseMeta | undefined;
    if (!meta) return true;
    if (response && !response.accepts(meta)) return false;
    if (!meta.inputs) return true;
    const { names, fingerprint } = meta.inputs;
    this.learn(names, fingerprint);
    return this.fingerprint(request, names) === fingerprint;
  }

  private loaderOf(load: Load, loader: Loader): Loader {
    return (context, args) => {
      this.begun.add(load);
      return this.load(load, context, () => loader(context, args));
    };
  }

  private async load(load: Load, context: LoadContext, run: () => unknown): Promise<unknown> {
    const { watched, covered, response } = load;
    const recorder = watched && new InputRecorder(watched, this.scope!, this.cache.codec, this.queryReads);
    // Lets the stale response go out first, or what the platform reads to send it would count as the handler's.
    if (recorder && context.background) await nextTurn();
    let isCheckable = false;
    try {
      const result = await (recorder ? recorder.record(run) : run());
      // Callers who wait get an error without its notes, so they could not check it.
      isCheckable = load.isCheckable;
      return result;
    } finally {
      const inputs: Inputs = new Map([...(recorder?.inputs ?? []), ...(response?.varied ?? [])]);
      const names = [...inputs.keys()];
      const fingerprint = names.length > 0 && names.length <= MOST_INPUTS ? fingerprintOf(inputs) : undefined;
      this.forgetAllBut(inputs);
      if (fingerprint) {
        this.learn(names, isCheckable ? fingerprint : undefined);
        context.annotate({ headers: [], ...response?.meta, inputs: { names, fingerprint } } satisfies ResponseMeta);
      }
      const isSafe = covered && ((isCheckable && fingerprint) || names.every((name) => covered.includes(name)));
      // The scope's own variant cannot hold this result, so from now on every request goes to a wider one.
      if (fingerprint && !isSafe) this.primary = undefined;
      if (recorder?.admits() === false || !isSafe) context.keepPrivate();
    }
  }

  private learn(names: readonly string[], fingerprint: string | undefined): void {
    const added = names.filter((name) => !this.names.includes(name));
    if (added.length === 0 || this.names.length + added.length > MOST_INPUTS) return;
    this.primary = this.names.length === 0 ? fingerprint : undefined;
    this.names = [...this.names, ...added];
  }

  /** Or else one rare read, such as of the request's id for an error message, would split the method for good. */
  private forgetAllBut(read: Inputs): void {
    const kept = this.names.filter((name) => read.has(name));
    if (kept.length === this.names.length) return;
    this.names = kept;
    this.primary = undefined;
  }

  private fingerprint(request: HttpRequest, names: readonly string[]): string | undefined {
    return fingerprintOf(inputsOf(request, names, this.cache.codec));
  }
}
