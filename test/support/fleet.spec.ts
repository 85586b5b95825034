import { expect, it, jest } from '@jest/globals';
import { Fleet } from './fleet.js';
import type { Instance } from './instance.js';

it('closes an instance that was still starting when its test failed', async () => {
  const onComplete = jest.fn();
  let starting!: Promise<Instance>;
  const run = new Fleet(undefined).run(async (fleet) => {
    starting = fleet.start();
    throw new Error('failed');
  });
  await expect(run).rejects.toThrow('failed');
  (await starting).cache.events.subscribe({ complete: onComplete });
  expect(onComplete).toHaveBeenCalled();
});
