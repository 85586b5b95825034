import type { Log } from '../../support/log.js';
import { digest } from '../../values/digest.js';
import type { InputTexts } from '../internals/request-inputs.js';

/** How many new values in a row, from callers who otherwise repeat themselves, show that a value never comes again. */
const LONGEST_RUN = 8;
const MOST_REMEMBERED = 2000;
const MOST_NAMES = 100;
/** These are expected to differ between callers, so any number of new values is no fault. */
const CREDENTIAL = /^(header|cookie):.*(auth|token|jwt|key|user|sess|sid\b|tenant|account)/i;

/** Notices on a route's misses what splits it into variants, and keeps out of the cache those that never repeat. */
export class SplitDetector {
  /** Hashes of recent callers and values. */
  private readonly seen = new Set<string>();
  private readonly runs = new Map<string, number>();
  private first: Map<string, string> | undefined;

  constructor(
    private readonly log: Log,
    private readonly where: string,
    /** The scope is only the default, so say once what splits the route. */
    private reportsSplit: boolean,
  ) {}

  /** Whether to store a miss. `sent` has its headers and cookies, and `read` the neutral inputs that the handler read. */
  admits(caller: string, sent: InputTexts, read: InputTexts): boolean {
    if (this.reportsSplit) this.reportFirstSplit(sent);
    const parts = [...sent, ...read];
    const credentials = parts.filter(([name]) => CREDENTIAL.test(name));
    const isRepeat = this.remember(JSON.stringify([caller, credentials]));
    let admitted = true;
    for (const [name, value] of parts.filter((part) => !credentials.includes(part)).slice(0, MOST_NAMES)) {
      const run = this.remember(`${name}=${value}`) ? 0 : (this.runs.get(name) ?? 0) + Number(isRepeat);
      if (run === 0) this.runs.delete(name);
      else if (this.runs.has(name) || this.runs.size < MOST_NAMES) this.runs.set(name, run);
      if (run < LONGEST_RUN) continue;
      admitted = false;
      this.reportRun(name, read.has(name));
    }
    return admitted;
  }

  /** Whether it had been seen. */
  private remember(text: string): boolean {
    const hash = digest(text);
    if (this.seen.has(hash)) return true;
    if (this.seen.size >= MOST_REMEMBERED) this.seen.clear();
    this.seen.add(hash);
    return false;
  }

  private reportRun(name: string, isRead: boolean): void {
    const cure = isRead
      ? 'The handler reads it. If the response does not depend on it, set "scope" to a function of all that it does depend on'
      : `If it neither identifies the caller nor changes the response, add it to the module's "ignore"`;
    this.log.warnOnce(
      `run ${this.where}`,
      `${this.where} has stopped storing responses to requests with the ${shown(name)}, which is new in every request that has it. ${cure}.`,
    );
  }

  private reportFirstSplit(sent: InputTexts): void {
    const now = new Map([...sent].map(([name, value]) => [name, digest(`${value}`)]));
    const first = (this.first ??= now);
    const splitting = [...new Set([...first.keys(), ...now.keys()])].filter((n) => first.get(n) !== now.get(n));
    if (splitting.length === 0) return;
    this.reportsSplit = false;
    this.first = undefined;
    this.log.warn(
      `${this.where} keeps a separate response for each value of the ${splitting.slice(0, 5).map(shown).join(', the ')}. ` +
        `That is safe. To keep it so and silence this line, write scope: 'private'. For more hits, set "scope" to a ` +
        `function that returns the caller's id and anything else that the response depends on.`,
    );
  }
}

function shown(input: string): string {
  const [, kind = 'input', name] = /^(?:(header|cookie):)?(.*)$/s.exec(input)!;
  return `${kind} ${JSON.stringify(name!.slice(0, 60))}`;
}
