import { isContextInput } from '../../inputs/context-values.js';
import type { InputRecorder } from '../../inputs/inputs.js';
import type { Group } from '../policy/group.js';
import type { CacheState } from '../state.js';

/** After this many loads in a row for a new value, with no hit between them, a field is probably new in every call. */
const LONGEST_RUN = 16;
/** These are expected to differ between callers, so any number of new values is no fault. */
const IDENTITY = /auth|token|user|sess|tenant|account|role/i;

/** For each name, the values of each input in its loads since its last hit. */
const runsByGroup = new WeakMap<Group, { hits: number; byInput: Map<string, Set<string | undefined>> }>();

/**
 * Whether a result with these inputs can be stored. If not, it tells the user what in the async context keeps the
 * results from being shared, and which option would cure it. With `onlyLog` it never throws.
 */
export function admitsInputs(state: CacheState, group: Group, recorder: InputRecorder, onlyLog: boolean): boolean {
  const { inputs, uncomparable, changed } = recorder;
  if (!inputs) return true;
  if (inputs.fingerprint !== undefined) {
    warnOfRuns(state, group, recorder);
    return true;
  }
  const notCached = `A result of "${group.name}" is not cached:`;
  if (changed) {
    // It is a race, so `onUncacheable` does not make an error of it.
    const { what } = state.context.values.describe(changed);
    const cure = 'Give each piece of work a store of its own, with "run"';
    state.log.warnOnce(`change of ${group.name}`, `${notCached} ${what} changed during its load. ${cure}.`);
    return false;
  }
  const read = uncomparable && isContextInput(uncomparable) ? state.context.values.describe(uncomparable) : undefined;
  const cause = read
    ? `it reads ${read.what}, which cannot be compared with another caller's. Keep an id there instead. ${advice(read.cure)}`
    : 'it reads too many parts of its request and async context. Pass what it needs as arguments.';
  state.uncacheable(`inputs of ${group.name}`, `${notCached} ${cause}`, !onlyLog);
  return false;
}

function warnOfRuns({ context, log }: CacheState, group: Group, { texts }: InputRecorder): void {
  const { memoryHits, redisHits, staleHits } = group.counters;
  const hits = memoryHits + redisHits + staleHits;
  let runs = runsByGroup.get(group);
  if (runs?.hits !== hits) runsByGroup.set(group, (runs = { hits, byInput: new Map() }));
  for (const name of runs.byInput.keys()) if (!texts.has(name)) runs.byInput.delete(name);
  for (const [name, text] of texts) {
    const seen = runs.byInput.get(name) ?? new Set();
    if (!isContextInput(name) || IDENTITY.test(name) || seen.size >= LONGEST_RUN) continue;
    if (seen.has(text)) seen.clear();
    runs.byInput.set(name, seen.add(text));
    if (seen.size < LONGEST_RUN) continue;
    const { what, cure } = context.values.describe(name);
    log.warnOnce(
      `run of ${group.name}`,
      `"${group.name}" has loaded ${LONGEST_RUN} times in a row for a new value of ${what}. ${advice(cure)}`,
    );
  }
}

function advice(cure: string): string {
  return (
    `If it does not change the result, write ignore: { context: [${cure}] } in the module's options. ` +
    'If the result is the same for every caller, set "partition: false".'
  );
}
