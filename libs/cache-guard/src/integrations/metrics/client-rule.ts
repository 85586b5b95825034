import { isRecord, type Rule, rule } from '../../support/rules.js';

/** Validates a monitoring client by one of its methods, since an app may have two copies of the client's package. */
export function clientRule(expected: string, method: string): Rule {
  return rule(expected, (value) => isRecord(value) && typeof value[method] === 'function');
}
