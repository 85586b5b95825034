import type { Clock } from '../../support/clock.js';
import type { Log } from '../../support/log.js';
import { parseOptions, type Rules } from '../../support/rules.js';
import type { EventStream } from '../telemetry/events.js';
import { Group } from './group.js';
import { POLICY_RULES, type AnyPolicy, type ParsedPolicy } from './policy-options.js';
import { Policy } from './policy.js';

/** Names that come from calls to the service may be made of users' text, so their number and length are capped. */
const MOST_CALL_NAMES = 256;
const LONGEST_CALL_NAME = 128;
const OVERFLOW_NAME = 'other';

/** The policy of a name's last call, and the options that it was made from. */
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
  private readonly defaults: ParsedPolicy;
  private lastPrefix = '';
  private readonly callNames = { given: 0, derived: 0 };

  constructor(
    defaults: AnyPolicy,
    private readonly log: Log,
    private readonly events: EventStream,
    private readonly clock: Clock,
  ) {
    const where = "CacheGuardModule's defaults";
    this.defaults = parseOptions(defaults, POLICY_RULES, where);
    // Throws if they do not fit together.
    new Policy(this.defaults, {}, new Group('', log, events, clock), where);
  }

  /** The policy of a decorator. */
  declared(options: AnyPolicy, where: string, name: string, known: Rules, code?: readonly string[]): Policy {
    const own = parseOptions<ParsedPolicy>(options, known, where);
    return new Policy(own, this.defaults, this.group(own.name ?? this.defaults.name ?? name), where, code);
  }

  /** The policy of one call to the service, named after its key unless it says otherwise. */
  forCall(options: AnyPolicy, where: string, key: string, known: Rules = POLICY_RULES): Policy {
    const name = options.name ?? this.defaults.name ?? this.prefixOf(key);
    const last = this.lastCalls.get(name);
    if (last?.known === known && areSame(options, last)) return last.policy;
    const own = parseOptions<ParsedPolicy>(options, known, where);
    const policy = new Policy(own, this.defaults, last?.policy.group ?? this.callGroup(name, options), where);
    const copy = comparableCopyOf(options);
    if (copy) this.lastCalls.set(policy.name, { options: copy, count: Object.keys(copy).length, known, policy });
    return policy;
  }

  /** The key up to its first colon. A new string would have to be hashed, so the last one is used again if it fits. */
  private prefixOf(key: string): string {
    const colon = key.indexOf(':');
    if (colon <= 0) return 'default';
    if (colon !== this.lastPrefix.length || !key.startsWith(this.lastPrefix)) this.lastPrefix = key.slice(0, colon);
    return this.lastPrefix;
  }

  private callGroup(name: string, options: AnyPolicy): Group {
    return this.groups.get(name) ?? this.newCallGroup(name, options.name === undefined ? 'derived' : 'given');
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
    if (!group) this.groups.set(name, (group = new Group(name, this.log, this.events, this.clock)));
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
  // An instance of a class may have getters, which the loop does not see.
  return count === last.count && options.constructor === Object;
}

function comparableCopyOf(options: AnyPolicy): AnyPolicy | undefined {
  for (const name in options) if (typeof options[name as keyof AnyPolicy] === 'object') return undefined;
  return Object.getPrototypeOf(options) === Object.prototype ? { ...options } : undefined;
}
