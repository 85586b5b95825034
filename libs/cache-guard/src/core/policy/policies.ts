import type { Log } from '../../support/log.js';
import { checkOptions, isRecord, type Rules } from '../../support/rules.js';
import { Group } from './group.js';
import { POLICY_RULES, type AnyPolicy } from './policy-options.js';
import { Policy } from './policy.js';
import type { EventStream } from '../telemetry/event-stream.js';

/** Names that come from calls to the service may be made of users' text, so their number and length are capped. */
const MOST_CALL_NAMES = 256;
const LONGEST_CALL_NAME = 128;
const OVERFLOW_NAME = 'other';

interface LastCall {
  readonly options: AnyPolicy;
  readonly count: number;
  readonly known: Rules;
  readonly policy: Policy;
}

/** Makes policies from options, and keeps one group for each name. */
export class Policies {
  readonly groups = new Map<string, Group>();
  // The calls of one name mostly repeat their options, and in a stampede thousands of equal policies would pile up.
  private readonly lastCalls = new Map<string, LastCall>();
  private readonly callNames = { given: 0, derived: 0 };

  constructor(
    private readonly defaults: AnyPolicy,
    private readonly log: Log,
    private readonly reporter: EventStream,
  ) {
    const where = "CacheGuardModule's defaults";
    checkOptions(defaults, POLICY_RULES, where);
    // Throws if they do not fit together.
    new Policy(defaults, {}, new Group('', log, reporter), where);
  }

  /** The policy of a decorator. */
  declared(options: AnyPolicy, where: string, name: string, known: Rules): Policy {
    checkOptions(options, known, where);
    return new Policy(options, this.defaults, this.group(options.name ?? this.defaults.name ?? name), where);
  }

  /** The policy of one call to the service, named after its key unless it says otherwise. */
  forCall(options: AnyPolicy, where: string, key: string, known: Rules = POLICY_RULES): Policy {
    const last = this.lastCalls.get(this.nameOf(key, options.name));
    if (last?.known === known && areSame(options, last)) return last.policy;
    checkOptions(options, known, where);
    const policy = new Policy(options, this.defaults, this.callGroup(key, options.name), where);
    this.lastCalls.set(policy.name, { options: { ...options }, count: Object.keys(options).length, known, policy });
    return policy;
  }

  private callGroup(key: string, givenName: string | undefined): Group {
    const name = this.nameOf(key, givenName);
    return this.groups.get(name) ?? this.newCallGroup(name, givenName === undefined ? 'derived' : 'given');
  }

  private nameOf(key: string, givenName: string | undefined): string {
    return givenName ?? this.defaults.name ?? prefixOf(key);
  }

  private newCallGroup(name: string, origin: 'given' | 'derived'): Group {
    if (this.callNames[origin] < MOST_CALL_NAMES && name.length <= LONGEST_CALL_NAME) {
      this.callNames[origin]++;
      return this.group(name);
    }
    this.log.warnOnce(
      'names',
      `The service takes ${MOST_CALL_NAMES} ${origin} names of up to ${LONGEST_CALL_NAME} characters; further ones share the ` +
        `limits and statistics of "${OVERFLOW_NAME}". Begin keys with a fixed word and a colon, or set "name".`,
    );
    return this.group(OVERFLOW_NAME);
  }

  private group(name: string): Group {
    let group = this.groups.get(name);
    if (!group) this.groups.set(name, (group = new Group(name, this.log, this.reporter)));
    return group;
  }
}

/** By content, since a caller may change one options object between calls. Nested objects never count as the same. */
function areSame(options: AnyPolicy, last: LastCall): boolean {
  let count = 0;
  for (const name in options) {
    const value = options[name as keyof AnyPolicy];
    if (value === undefined || typeof value === 'object' || value !== last.options[name as keyof AnyPolicy])
      return false;
    count++;
  }
  return count === last.count && isRecord(options);
}

function prefixOf(key: string): string {
  const colon = key.indexOf(':');
  return colon > 0 ? key.slice(0, colon) : 'default';
}
