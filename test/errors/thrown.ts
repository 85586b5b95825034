import { inspect } from 'node:util';
import { expect } from '@jest/globals';
import { classOf, diagnose, type Diagnosis } from '../../libs/cache-guard/src/protection/client-errors.js';
import type { Attempt } from './client.js';

/** What an attempt throws. Rejects if it succeeds. */
export async function thrownBy(attempt: Attempt): Promise<any> {
  let result: unknown;
  try {
    result = await attempt();
  } catch (error) {
    return error;
  }
  throw new Error(`Expected an error, but got ${inspect(result)} from ${attempt.toString()}`);
}

/** Checks the class of what each attempt throws, and shows the errors that have another. */
export async function expectClass(expected: Diagnosis, attempts: Record<string, Attempt>): Promise<void> {
  const wrong: string[] = [];
  for (const [name, attempt] of Object.entries(attempts)) {
    const error = await thrownBy(attempt);
    const actual = diagnose(error);
    if (actual !== expected && classOf(actual) !== expected)
      wrong.push(`${name}: ${actual} for ${error.name} ${error.code}: ${error.message}`);
  }
  expect(wrong).toEqual([]);
}
