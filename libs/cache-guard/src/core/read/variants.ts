import { isContextInput } from '../../inputs/context-values.js';
import { fingerprintOf, inputsIn, type Inputs } from '../../inputs/inputs.js';
import { isSameList } from '../../support/collections.js';
import { digest } from '../../values/digest.js';
import type { ReadRequest, RequestSource } from '../model/request.js';
import type { Policy } from '../policy/policy.js';
import type { CacheState } from '../state.js';

const MOST_REMEMBERED = 10_000;
/**
 * The longest way from a key to a variant. Callers who change their context while their load waits never match the
 * entry that they made, and would each add a level.
 */
const MOST_LEVELS = 16;
const NO_INPUTS: Inputs = { names: [], fingerprint: undefined };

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
  /** By fingerprint and then by the id above, since naming a place costs more than the rest of a hit. */
  private readonly places = new Map<string, Map<string, Place>>();
  private placeCount = 0;

  constructor(private readonly state: CacheState) {}

  /**
   * The request itself if an entry with these notes is for its caller, or else the request for the variant where the
   * caller should look next. `undefined` if no entry is for them: they have a value that cannot be compared, or the
   * way is too long.
   */
  select(request: ReadRequest, notes: unknown): ReadRequest | undefined {
    const { cacheKey, call, policy } = request;
    const inputs = toCheck(notes, call.request);
    if (!inputs) return request;
    const fingerprint = this.fingerprint(inputs.names, call.request);
    if (fingerprint === undefined) return undefined;
    if (fingerprint === inputs.fingerprint) return request;
    if (request.moves >= MOST_LEVELS) return undefined;
    const scope = scopeBelow(request.scope, fingerprint);
    return request.moved(this.state.keys.ofCaller(cacheKey.key, scope, call.partition, policy.partition), scope);
  }

  /** Follows the entries in L1 from `root` to the caller's own place; `undefined` if there is nothing to follow, or no such place. */
  locate(
    key: string,
    root: Place,
    partition: string | undefined,
    { staleIfErrorMs }: Policy,
    request: RequestSource | undefined,
  ): Place | undefined {
    let place = root;
    let entry = this.state.local.held(root.id);
    if (entry?.notes === undefined) return undefined;
    let names: readonly string[] | undefined;
    let fingerprint: string | undefined;
    for (let inputs, level = 0; entry && (inputs = toCheck(entry.notes, request)); level++) {
      // The entries of one key mostly list the same inputs.
      if (!names || !isSameList(names, inputs.names)) fingerprint = this.fingerprint((names = inputs.names), request);
      if (fingerprint === undefined) return undefined;
      if (fingerprint === inputs.fingerprint) break;
      if (level >= MOST_LEVELS) return undefined;
      const lower = this.placeBelow(place, fingerprint, key, partition);
      const below = this.state.local.held(lower.id);
      // An entry that can no longer be served leads only to a variant that has inputs too.
      // Otherwise the next load takes its place, and may find that the key needs no variants any more.
      if (!inputsIn(below?.notes) && this.state.clock.now() >= entry.expiresAt + staleIfErrorMs) break;
      place = lower;
      entry = below;
    }
    return place;
  }

  private placeBelow(above: Place, fingerprint: string, key: string, partition: string | undefined): Place {
    let place = this.places.get(fingerprint)?.get(above.id);
    if (place) return place;
    const scope = scopeBelow(above.scope, fingerprint);
    place = { scope, id: this.state.keys.id(key, this.state.keys.variantIn(partition, scope, false)!) };
    if (++this.placeCount % MOST_REMEMBERED === 0) this.places.clear();
    this.places.set(fingerprint, (this.places.get(fingerprint) ?? new Map<string, Place>()).set(above.id, place));
    return place;
  }

  private fingerprint(names: readonly string[], request: RequestSource | undefined): string | undefined {
    const { context } = this.state;
    if (!request) return fingerprintOf(names, context);
    return fingerprintOf(names, { textOf: (name) => (isContextInput(name) ? context : request).textOf(name) });
  }
}

/** The inputs in which a caller must agree with an entry. One that the request refuses agrees with nobody. */
function toCheck(notes: unknown, request: RequestSource | undefined): Inputs | undefined {
  if (notes === undefined) return undefined;
  return request?.accepts?.(notes) === false ? NO_INPUTS : inputsIn(notes);
}

function scopeBelow(scope: string, fingerprint: string): string {
  return digest(`${scope}+${fingerprint}`);
}
