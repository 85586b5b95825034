// One process of the warehouse.
import { serveParent } from '../../../../tools/child.js';
import { checkpoints } from './checkpoints.js';
import { settings, type InstanceSettings } from './settings.js';

type Warehouse = typeof import('./warehouse.js');
let warehouse: Warehouse;

const program = {
  ...checkpoints,
  async start(given: InstanceSettings) {
    Object.assign(settings, given);
    // Imported late, because the settings say which library and which release it is made of.
    warehouse = await import('./warehouse.js');
    return warehouse.server.port;
  },
  job: (...args: Parameters<Warehouse['runJob']>) => warehouse.runJob(...args),
  hearAll: () => warehouse.hearAll(),
  /** Closes the app as a deploy would, and returns its counts. */
  async close() {
    const counts = warehouse.server.counts();
    await warehouse.server.app.close();
    return counts;
  },
};

/** What the parent may call. */
export type WarehouseProgram = typeof program;

serveParent(program);
