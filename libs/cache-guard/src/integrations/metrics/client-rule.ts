import { isRecord, type Rule, rule } from '../../support/rules.js';

/** The rule for an option that holds a monitoring client. It goes by a method, as an app may have two copies of a class. */
export function clientRule(expected: string, method: string): Rule {
  return rule(expected, (value) => isRecord(value) && typeof value[method] === 'function');
}
