import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Transaction } from './transaction.js';

describe('a transaction', () => {
  it('ends with its checks and then its effects in order, neighbours of one kind together', async () => {
    const steps: string[] = [];
    const step = (name: string) => async () => {
      steps.push(`+${name}`);
      await nextTurn();
      steps.push(`-${name}`);
    };
    const transaction = new Transaction();
    transaction.defer('write', step('a'));
    transaction.defer('write', step('b'));
    transaction.defer('invalidation', step('c'));
    transaction.defer('write', step('d'));
    transaction.beforeEnd(step('check'));
    await transaction.end();
    expect(steps.join(' ')).toBe('+check -check +a +b -a -b +c -c +d -d');
  });
});
