import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { serveParent } from '../child.js';
import { openEmptyPGlite } from './empty-pglite.js';
import { SharedSession } from './shared-session.js';

const session = openEmptyPGlite().then((database) => new SharedSession(database));
const listeners = new Map<number, { open: boolean; sockets: Set<Socket> }>();

const api = {
  async listen(): Promise<number> {
    const shared = await session;
    const listener = { open: true, sockets: new Set<Socket>() };
    const server = createServer({ noDelay: true }, (socket) => {
      if (!listener.open) return void socket.destroy();
      listener.sockets.add(socket);
      void shared.serve(socket).finally(() => listener.sockets.delete(socket));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const { port } = server.address() as AddressInfo;
    listeners.set(port, listener);
    return port;
  },

  /** A closed listener drops every connection but keeps its port, which an outgoing connection might else take. */
  setOpen(port: number, open: boolean): void {
    const listener = listeners.get(port);
    if (!listener) throw new Error(`The database does not listen on port ${port}.`);
    listener.open = open;
    if (!open) for (const socket of listener.sockets) socket.destroy();
  },
};

/** What the database's process does for its parent. */
export type PostgresApi = typeof api;

serveParent(api);
