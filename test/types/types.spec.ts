import { expect, it } from '@jest/globals';
import { typeErrors } from '../support/type-errors.js';

it('checks each option against its method’s own parameters and result', async () => {
  expect(await typeErrors('test/types')).toEqual([]);
}, 120_000);
