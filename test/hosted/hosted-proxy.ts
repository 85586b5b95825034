import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import type { Fleet } from '../support/fleet.js';
import { command, type RedisAddress } from '../support/redis-address.js';
import type { Topology } from '../support/topologies.js';
import { until } from '../support/until.js';
import { encode, framesTo } from './resp.js';
import { BROKEN_CHANNEL, guarded } from './script-guard.js';
import type { Service } from './services.js';

// The proxy's own answers are made by the server, which keeps them in order with all the others.
const answer = (text: string) => ['EVAL', 'return ARGV[1]', '0', text];
const failWith = (error: string) => ['EVAL', 'return { err = ARGV[1] }', '0', error];

/** Makes one real server behave as a hosted service does, and notes each rule that a client breaks. */
export class HostedProxy {
  private readonly broken = new Set<string>();
  /** The sources by their own digest. The server knows only the guarded ones. */
  private readonly scripts = new Map<string, string>();
  private readonly sockets = new Set<Socket>();
  private readonly clients = new Set<Socket>();
  private isCut = false;
  private readonly listener = createServer({ noDelay: true }, (client) => this.accept(client));

  private constructor(
    private readonly topology: Topology,
    private readonly service: Service,
  ) {}

  /** Starts one in front of the fleet's only server, until the test ends. */
  static async start(fleet: Fleet, service: Service): Promise<HostedProxy> {
    const proxy = new HostedProxy(fleet.topology, service);
    await once(proxy.listener.listen(0, '127.0.0.1'), 'listening');
    const reports = proxy.connectToServer();
    reports.write(encode(['SUBSCRIBE', BROKEN_CHANNEL]));
    await once(reports, 'data');
    reports.on(
      'data',
      framesTo(({ strings }) => proxy.broken.add(strings[2]!)),
    );
    fleet.atEnd(() => (proxy.listener.close(), proxy.sockets.forEach((socket) => socket.destroy())));
    return proxy;
  }

  get port(): number {
    return (this.listener.address() as AddressInfo).port;
  }

  get address(): RedisAddress {
    return this.topology.addressVia(() => this.port);
  }

  /** Closes every client's connection, and new ones at once, until `heal`. */
  cut(): void {
    this.isCut = true;
    for (const client of this.clients) client.destroy();
  }

  heal(): void {
    this.isCut = false;
  }

  /** The rules that were broken since the last call. */
  async takeBroken(): Promise<string[]> {
    await command(this.topology.servers[0]!, 'PUBLISH', BROKEN_CHANNEL, 'end');
    await until(() => this.broken.delete('end'));
    const broken = [...this.broken];
    this.broken.clear();
    return broken;
  }

  private connectToServer(): Socket {
    return this.own(connect({ host: '127.0.0.1', port: this.topology.servers[0]!.port, noDelay: true }));
  }

  private own(socket: Socket): Socket {
    this.sockets.add(socket);
    return socket.on('error', () => undefined).on('close', () => this.sockets.delete(socket));
  }

  private accept(client: Socket): void {
    if (this.isCut) return void client.destroy();
    this.clients.add(client);
    const { refuse, reword, hangsUp } = this.service;
    const server = this.connectToServer().on('close', () => client.destroySoon());
    this.own(client).on('close', () => server.destroySoon());
    const onCommand = framesTo(({ strings: [given, ...args] }) => {
      const name = given!.toUpperCase();
      const refusal = refuse?.(name, args);
      if (refusal) this.broken.add(`${refusal} (${name})`);
      if (refusal && hangsUp) client.destroy();
      else server.write(encode(refusal ? failWith(refusal) : this.withGuard(name, args)));
    });
    const onReply = framesTo(({ raw }) => {
      const isError = raw.toString('latin1', 0, 1) === '-';
      client.write(isError && reword ? `-${reword(raw.toString().slice(1, -2))}\r\n` : raw);
    });
    client.on('data', onCommand);
    server.on('data', onReply);
  }

  private withGuard(name: string, args: string[]): string[] {
    const [first = '', ...rest] = args;
    if (name === 'SCRIPT' && first.toUpperCase() === 'LOAD') return answer(this.remember(rest[0]!));
    if (!name.startsWith('EVAL')) return [name, ...args];
    const source = this.scripts.get(name.includes('SHA') ? first.toLowerCase() : this.remember(first));
    if (source === undefined) return failWith('NOSCRIPT No matching script. Please use EVAL.');
    return [name.replace('SHA', ''), guarded(source, this.service.scripts ?? {}), ...rest];
  }

  private remember(source: string): string {
    const digest = createHash('sha1').update(source, 'latin1').digest('hex');
    this.scripts.set(digest, source);
    return digest;
  }
}
