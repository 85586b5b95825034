import { serveParent } from '../../tools/child.js';
import type { RedisAddress } from '../support/redis-address.js';
import { CASES } from './cases.js';
import type { Stack } from './stack.js';
import { connectNestjsCls } from './stacks/nestjs-cls.js';
import { runCase } from './world.js';

let stack: Stack | undefined;

const api = {
  async run(name: string, url: string, redis: RedisAddress, namespace: string): Promise<void> {
    await runCase(CASES[name]!, (stack ??= await connectNestjsCls(url)), 'withTransaction', redis, namespace);
  },
};
export type ClsApi = typeof api;
serveParent(api);
