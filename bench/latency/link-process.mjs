// A TCP proxy to the port in its argument. It holds bytes for the time that its parent sends, in each direction.
import { connect, createServer } from 'node:net';

/** The longest sleep between two looks at the sockets. */
const SLICE_MS = 0.04;
const sleeper = new Int32Array(new SharedArrayBuffer(4));
const held = [];
let delayMs = 0;

// Node's timers count whole milliseconds, and spinning would take a core from the subjects.
function deliver() {
  Atomics.wait(sleeper, 0, 0, Math.min(SLICE_MS, held[0].dueAt - performance.now()));
  while (held[0]?.dueAt <= performance.now()) {
    const { to, chunk } = held.shift();
    to.write(chunk);
  }
  if (held.length > 0) setImmediate(deliver);
}

function forward(from, to) {
  from.on('data', (chunk) => {
    if (held.push({ to, chunk, dueAt: performance.now() + delayMs }) === 1) setImmediate(deliver);
  });
  from.on('close', () => to.destroy());
  from.on('error', () => undefined); // 'close' follows.
}

const listener = createServer({ noDelay: true }, (client) => {
  const server = connect({ host: '127.0.0.1', port: Number(process.argv[2]), noDelay: true });
  forward(client, server);
  forward(server, client);
});
listener.listen(0, '127.0.0.1', () => process.send(listener.address().port));
process.on('message', (ms) => process.send((delayMs = ms)));
process.on('disconnect', () => process.exit());
