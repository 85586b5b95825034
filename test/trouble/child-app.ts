import { Child } from '../../tools/child.js';
import type { Fleet } from '../support/fleet.js';
import type { AppApi } from './app-main.js';

/** Starts one more instance of the fleet as a child process, on default settings. */
export async function startChildApp(fleet: Fleet, address = fleet.topology.address): Promise<Child<AppApi>> {
  const child = new Child<AppApi>(new URL('../../build/test/trouble/app-main.js', import.meta.url));
  fleet.atEnd(() => child.stop());
  await child.call('boot', address, { namespace: fleet.namespace });
  return child;
}
