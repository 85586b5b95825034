// The second instance. In a process of its own, it has met no class that the first one has loaded.
import { startInstance } from './instance.js';
import { connect } from './library.js';

let close = async (): Promise<void> => {};

process.on('disconnect', () => process.exit());
process.on('message', async (name: string) => {
  await close();
  const library = await connect(name);
  const instance = await startInstance(name, library, { memory: false });
  close = async () => void (await instance.close(), await library.close());
  process.send!(instance.url);
});
