// One process of the app.
import { serveParent } from '../../../tools/child.js';
import { settings, type Settings } from './settings.js';

// Imported late, because the settings say which library the app's decorators come from.
const server = async () => (await import('./shop.js')).server;

const program = {
  async start(given: Settings) {
    Object.assign(settings, given);
    return (await server()).port;
  },
  counts: async () => (await server()).counts(),
};

/** What the parent may call. */
export type AppProgram = typeof program;

serveParent(program);
