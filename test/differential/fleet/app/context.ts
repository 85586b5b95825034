import { AsyncLocalStorage } from 'node:async_hooks';
import { ClsServiceManager } from 'nestjs-cls';
import { WORLD } from './world.js';

/** Who a request or a job is for. */
export interface Caller {
  tenant: string;
  user: string;
}

const users = new AsyncLocalStorage<{ name: string; isAdmin: boolean; sequence: number }>();
let sequence = 0;

/** Runs work for a user. `sequence` is new each time, and must split nothing since no load reads it. */
export function asUser<T>(name: string, work: () => T): T {
  return users.run({ name, isAdmin: name === WORLD.admin, sequence: sequence++ }, work);
}

/** The user, from a plain `AsyncLocalStorage`. A job may have none. */
export const currentUser = () => users.getStore();

/** The tenant, from nestjs-cls. A job may have none. */
export const currentTenant = (): string | undefined => ClsServiceManager.getClsService().get('tenant');

/** Gives a job the context that middleware gives a request. */
export function asCaller<T>({ tenant, user }: Caller, work: () => T): T {
  return ClsServiceManager.getClsService().runWith({ tenant } as never, () => asUser(user, work));
}
