import { once } from 'node:events';
import { connect } from 'node:net';
import { crowd } from './drive.mjs';
import { keyOf } from './workloads.mjs';
import { VALUES } from './values.mjs';

const HEADERS = 'Host: shop.test\r\nAccept: application/json\r\nUser-Agent: bench\r\n';

/** A keep-alive connection. Node's own client is slower than the servers under test, and would leave them idle. */
class Connection {
  #chunks = [];
  #missing = 0;
  #waiter;

  constructor(port) {
    this.socket = connect({ host: '127.0.0.1', port, noDelay: true });
    this.socket.on('data', (chunk) => this.#receive(chunk));
    this.socket.on('error', (error) => this.#waiter?.reject(error));
    this.socket.on('close', () => this.#waiter?.reject(new Error('The server closed the connection')));
  }

  /** Resolves to the response's body. */
  send(request) {
    if (this.socket.destroyed) throw new Error('The server closed the connection');
    this.socket.write(request);
    return new Promise((resolve, reject) => (this.#waiter = { resolve, reject }));
  }

  #receive(chunk) {
    if (this.#chunks.length === 0) {
      const bodyStart = chunk.indexOf('\r\n\r\n') + 4;
      const length = /^HTTP\/1.1 200 .*content-length: (\d+)/is.exec(chunk.toString('latin1', 0, bodyStart))?.[1];
      if (length === undefined) return this.#waiter.reject(new Error(`Bad response: ${chunk.subarray(0, 300)}`));
      this.#missing = Number(length);
      chunk = chunk.subarray(bodyStart);
    }
    this.#chunks.push(chunk);
    this.#missing -= chunk.length;
    if (this.#missing <= 0) this.#waiter.resolve(Buffer.concat(this.#chunks.splice(0)));
  }
}

/**
 * Connects the scenario's callers until the server ends. Each is signed in unless the scenario has `edge`, and asks for
 * one product, or with `cold` for a new one each time. Resolves to a function that requests a route for `ms`, and
 * compares every body.
 */
export async function connectCallers(port, { value, callers, edge, cold }) {
  const users = Array.from({ length: callers }, (_, user) => ({
    connection: new Connection(port),
    credentials: edge ? '' : `Authorization: Bearer ${String(user).padStart(160, 'x')}\r\n`,
  }));
  await Promise.all(users.map(({ connection }) => once(connection.socket, 'connect')));
  let newest = callers;
  return (path, ms) => {
    const exchange = (user, product) => ({
      request: `GET /${path}/${keyOf(product)} HTTP/1.1\r\n${HEADERS}${users[user].credentials}\r\n`,
      body: Buffer.from(JSON.stringify(VALUES[value](keyOf(product)))),
      user,
    });
    const usual = users.map((_, user) => exchange(user, user));
    const work = {
      next: (user) => (cold ? exchange(user, newest++) : usual[user]),
      call: ({ user, request }) => users[user].connection.send(request),
      isRight: (answer, { body }) => answer.equals(body),
    };
    return crowd(work, ms, callers);
  };
}
