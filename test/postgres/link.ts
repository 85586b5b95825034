import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

/** The network between one instance and a server on a loopback port. */
export async function startLink(serverPort: number) {
  const sockets = new Set<Socket>();
  let state: 'open' | 'cut' | 'silent' = 'open';
  const apply = (next: typeof state) => {
    state = next;
    for (const socket of sockets) socket[({ open: 'resume', cut: 'destroy', silent: 'pause' } as const)[state]]();
  };
  const forward = (from: Socket, to: Socket) => {
    sockets.add(from);
    from.on('data', (data) => to.write(data)).on('error', () => undefined);
    from.on('close', () => (sockets.delete(from), to.destroy()));
  };
  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: '127.0.0.1', port: serverPort, noDelay: true });
    forward(client, server);
    forward(server, client);
    apply(state);
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  return {
    port: (listener.address() as AddressInfo).port,
    cut: () => apply('cut'),
    /** Holds every byte until `heal`. */
    silence: () => apply('silent'),
    heal: () => apply('open'),
    /** Leads to another server from now on, as after a failover. */
    leadTo: (port: number) => ((serverPort = port), apply('cut'), apply('open')),
    stop: () => (apply('cut'), once(listener.close(), 'close')),
  };
}
