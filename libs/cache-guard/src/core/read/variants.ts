import { isContextInput } from '../../inputs/context-values.js';
import { fingerprintOf, inputsIn, scopeBelow, type Inputs, type InputSource } from '../../inputs/inputs.js';
import type { Clock } from '../../support/clock.js';
import type { RequestSource } from '../model/cache-call.js';
import type { CacheKeys } from '../model/cache-key.js';
import type { Policy } from '../policy/policy.js';
import type { LocalTier } from '../tiers/local-tier.js';

const NO_INPUTS: Inputs = { names: [], fingerprint: undefined };

/** The entry was built from what this caller has too. */
export const SUITS = Symbol('suits');

/** The caller has a value that cannot be compared, so no entry is for it. */
export const NO_VARIANT = Symbol('no variant');

/** One of those two, or the scope under which the caller should look next. */
export type Verdict = typeof SUITS | typeof NO_VARIANT | string;

/** Where an entry is: its scope, and its id in L1. */
export interface Place {
  readonly scope: string;
  readonly id: string;
}

/**
 * Selects among the entries of one key, as an HTTP cache does with `Vary` (RFC 9111, 4.1).
 *
 * The first caller's entry takes the key's own place, and lists the inputs that its load read. A caller who differs in
 * those goes on to a variant that is named after its own values. Every entry is checked against its own list, so the
 * way to it need not be right, and nothing has to be agreed between instances.
 */
export class Variants {
  constructor(
    private readonly keys: CacheKeys,
    private readonly local: LocalTier,
    private readonly context: InputSource,
    private readonly clock: Clock,
  ) {}

  /** Whether an entry with these notes, found under `scope`, is for this caller. */
  judge(notes: unknown, scope: string, request: RequestSource | undefined): Verdict {
    const inputs = toCheck(notes, request);
    return inputs ? verdictOf(inputs, this.fingerprint(inputs.names, request), scope) : SUITS;
  }

  /** Follows the entries in L1 from `root` to the caller's own place; `undefined` if the caller can have none. */
  locate(
    key: string,
    root: Place,
    partition: string | undefined,
    { staleIfErrorMs }: Policy,
    request: RequestSource | undefined,
  ): Place | undefined {
    let place = root;
    let entry = this.local.held(root.id);
    let last: Inputs | undefined;
    for (let inputs; entry && (inputs = toCheck(entry.notes, request));) {
      // The entries of one key mostly list the same inputs.
      if (!last || !areSame(last.names, inputs.names)) {
        last = { names: inputs.names, fingerprint: this.fingerprint(inputs.names, request) };
      }
      const scope = verdictOf(inputs, last.fingerprint, place.scope);
      if (scope === SUITS) break;
      if (scope === NO_VARIANT) return undefined;
      const id = this.keys.id(key, this.keys.variantIn(partition, scope, false)!);
      const below = this.local.held(id);
      // An entry that can no longer be served leads only to a variant that has inputs too.
      // Otherwise the next load takes its place, and may find that the key needs no variants any more.
      if (!inputsIn(below?.notes) && this.clock.now() >= entry.expiresAt + staleIfErrorMs) break;
      place = { scope, id };
      entry = below;
    }
    return place;
  }

  private fingerprint(names: readonly string[], request: RequestSource | undefined): string | undefined {
    const { context } = this;
    return fingerprintOf(names, { textOf: (name) => (isContextInput(name) ? context : request)?.textOf(name) });
  }
}

/** The inputs in which a caller must agree with an entry. One that the request refuses agrees with nobody. */
function toCheck(notes: unknown, request: RequestSource | undefined): Inputs | undefined {
  if (notes === undefined) return undefined;
  return request?.accepts?.(notes) === false ? NO_INPUTS : inputsIn(notes);
}

function verdictOf(inputs: Inputs, fingerprint: string | undefined, scope: string): Verdict {
  if (fingerprint === undefined) return NO_VARIANT;
  return fingerprint === inputs.fingerprint ? SUITS : scopeBelow(scope, fingerprint);
}

function areSame(names: readonly string[], others: readonly string[]): boolean {
  return names.length === others.length && names.every((name, index) => name === others[index]);
}
