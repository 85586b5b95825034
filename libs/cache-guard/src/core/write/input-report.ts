import { isContextInput, type ContextValues } from '../../inputs/context-values.js';
import type { InputRecorder } from '../../inputs/inputs.js';
import type { Log } from '../../support/log.js';
import type { Group } from '../policy/group.js';
import type { Uncacheable } from '../telemetry/uncacheable.js';

/** After this many loads in a row for a new value, with no hit between them, a field is probably new in every call. */
const LONGEST_RUN = 16;

/** These are expected to differ between callers, so any number of new values is no fault. */
const IDENTITY = /auth|token|user|sess|tenant|account|role/i;

/** One name's loads since its last hit. */
interface Runs {
  readonly hits: number;
  readonly byInput: Map<string, Set<string | undefined>>;
}

/** Tells the user what in the async context keeps a name's results from being shared, and which option would cure it. */
export class InputReport {
  private readonly runs = new WeakMap<Group, Runs>();

  constructor(
    private readonly values: ContextValues,
    private readonly uncacheable: Uncacheable,
    private readonly log: Log,
  ) {}

  /** Whether a result with these inputs can be stored. With `onlyLog` it never throws. */
  admits(group: Group, recorder: InputRecorder, onlyLog: boolean): boolean {
    const { inputs, uncomparable, changed } = recorder;
    if (!inputs) return true;
    if (inputs.fingerprint !== undefined) return (this.noteRuns(group, recorder), true);
    if (changed) return (this.noteChange(group, changed), false);
    const { what, cure } =
      uncomparable && isContextInput(uncomparable) ? this.values.describe(uncomparable) : { what: '', cure: '' };
    const message =
      `A result of "${group.name}" is not cached: ` +
      (what
        ? `it reads ${what}, which cannot be compared with another caller's. Keep an id there instead. ${advice(cure)}`
        : 'it reads too many parts of its request and async context. Pass what it needs as arguments.');
    if (onlyLog) this.log.warnOnce(`inputs of ${group.name}`, message);
    else this.uncacheable.report(`inputs of ${group.name}`, message);
    return false;
  }

  /** It is a race, so `onUncacheable` does not make an error of it. */
  private noteChange({ name }: Group, input: string): void {
    const { what } = this.values.describe(input);
    const cure = 'Give each piece of work a store of its own, with "run"';
    this.log.warnOnce(
      `change of ${name}`,
      `A result of "${name}" is not cached: ${what} changed during its load. ${cure}.`,
    );
  }

  private noteRuns(group: Group, { texts }: InputRecorder): void {
    const { memoryHits, redisHits, staleHits } = group.counters;
    const hits = memoryHits + redisHits + staleHits;
    let runs = this.runs.get(group);
    if (runs?.hits !== hits) this.runs.set(group, (runs = { hits, byInput: new Map() }));
    for (const name of runs.byInput.keys()) if (!texts.has(name)) runs.byInput.delete(name);
    for (const [name, text] of texts) {
      const seen = runs.byInput.get(name) ?? new Set();
      if (!isContextInput(name) || IDENTITY.test(name) || seen.size >= LONGEST_RUN) continue;
      if (seen.has(text)) seen.clear();
      runs.byInput.set(name, seen.add(text));
      if (seen.size < LONGEST_RUN) continue;
      const { what, cure } = this.values.describe(name);
      this.log.warnOnce(
        `run of ${group.name}`,
        `"${group.name}" has loaded ${LONGEST_RUN} times in a row for a new value of ${what}. ${advice(cure)}`,
      );
    }
  }
}

function advice(cure: string): string {
  return (
    `If it does not change the result, write ignore: { context: [${cure}] } in the module's options. ` +
    'If the result is the same for every caller, set "partition: false".'
  );
}
