import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterAll, beforeAll, it } from '@jest/globals';
import axios from 'axios';
import type { Attempt, Client } from './client.js';
import { errorsOf } from './suite.js';
import { expectClass } from './thrown.js';

let isDown = false;

const server = createServer((request, response) => {
  const [, route, value] = request.url!.split('/');
  if (isDown) return void request.socket.destroy();
  if (route === 'silence') return;
  const itemStatus = value === '1' ? 200 : Number.isNaN(Number(value)) ? 400 : 404;
  response.writeHead(route === 'status' ? Number(value) : itemStatus).end('{"id":1}');
});

async function get(path: string, timeout = 0): Promise<unknown> {
  const { port } = server.address() as AddressInfo;
  return (await axios.get(`http://127.0.0.1:${port}/${path}`, { proxy: false, timeout })).data;
}

function statuses(...codes: number[]): Record<string, Attempt> {
  return Object.fromEntries(codes.map((code) => [code, () => get(`status/${code}`)]));
}

async function connect(): Promise<Client> {
  return {
    find: (id) => get(`items/${id}`),
    missing: { 404: (id) => get(`items/${id}`) },
    mistakes: statuses(401, 403, 409, 410, 422),
    close: async () => undefined,
  };
}

async function whileDown(work: () => Promise<void>): Promise<void> {
  isDown = true;
  await work().finally(() => (isDown = false));
}

beforeAll(() => once(server.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => server.close().closeAllConnections());

errorsOf({ connect, whileDown, throwsNotFound: true });

it('takes a status that is no error for a failure', () => expectClass('failure', statuses(304)));

it('knows trouble', () =>
  expectClass('trouble', { ...statuses(408, 429, 500, 502, 503, 504), timeout: () => get('silence', 20) }));

it("knows trouble in fetch's TypeError", () => {
  const { port } = server.address() as AddressInfo;
  return whileDown(() => expectClass('trouble', { fetch: () => fetch(`http://127.0.0.1:${port}/`) }));
});
