import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Transaction } from './transaction.js';

describe('a transaction', () => {
  it('ends with its preparations, and then its checks and effects in order with no wait between them', async () => {
    const steps: string[] = [];
    const step = (name: string) => async () => {
      steps.push(`+${name}`);
      await nextTurn();
      steps.push(`-${name}`);
    };
    const transaction = new Transaction();
    transaction.defer([], step('a'));
    transaction.defer([], step('b'));
    transaction.beforeEnd(step('prepare'), () => steps.push('check'));
    await transaction.end();
    expect(steps.join(' ')).toBe('+prepare -prepare check +a +b -a -b');
  });
});
