import { until } from '../../../support/until.js';
import { CacheGuardService } from '../../app/library.js';
import { serve } from '../../app/server.js';
import { asCaller, type Caller } from './context.js';
import { Tasks } from './tasks.js';
import { WarehouseModule } from './warehouse.module.js';

/** The warehouse, which starts when this file is imported. */
export const server = await serve(WarehouseModule);

const tasks = server.app.get(Tasks);
const service = server.app.get(CacheGuardService);

/** Runs a task outside any request. Its result is put in the form of a response, to be compared like one. */
export async function runJob(name: keyof Tasks, input: object, caller: Caller | undefined) {
  const run = (): Promise<unknown> => tasks[name](input as never);
  try {
    return { status: 200, body: JSON.stringify((await (caller ? asCaller(caller, run) : run())) ?? null) };
  } catch (error: any) {
    return { status: (error.status as number | undefined) ?? 500, body: String(error) };
  }
}

/** Resolves when Redis has all of this instance's changes, and this instance has heard all that Redis had. */
export async function hearAll(): Promise<void> {
  await until(() => service['cache'].hearAll());
}
