import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import type { RedisAddress } from './redis-address.js';
import type { Topology } from './topologies.js';

const SUBSCRIBE = /\r\nsubscribe\r\n/i;
/** How much of its traffic a throttled network holds. */
const BUFFER_MS = 20;

/** The links that a fault acts on. A link counts as a subscriber's from the moment that it asks to subscribe. */
export type Links = 'all' | 'subscribers' | 'commands';

type Fault = { links: Links } & (
  | { kind: 'cut' | 'silence' | 'hold' }
  | { kind: 'throttle'; bytesPerMs: number }
  | { kind: 'delay'; ms: number; repliesOnly: boolean }
);

interface Link {
  subscriber: boolean;
  /** It delivers nothing any more, whatever the fault. */
  stranded?: boolean;
  sockets: Socket[];
  /** Bytes on their way, in order; `null` is the end of the stream. */
  queues: { to: Socket; isReply: boolean; chunks: { data: Buffer | null; dueAt: number }[]; timer?: NodeJS.Timeout }[];
}

/** The network between one client and every server of a topology. It has one fault at a time. */
export class RedisProxy {
  /** How many bytes have come in, from either side. */
  bytes = 0;
  /** When each connection came in. */
  readonly connectedAt: number[] = [];
  /** When a throttled network is next free, in each direction. */
  private readonly freeAt = { commands: 0, replies: 0 };
  private readonly listeners = new Map<number, Server>();
  private readonly links = new Set<Link>();
  private fault: Fault | undefined;

  private constructor(readonly topology: Topology) {}

  static async start(topology: Topology): Promise<RedisProxy> {
    const proxy = new RedisProxy(topology);
    for (const { port } of [...topology.servers, ...topology.sentinels]) {
      const listener = createServer({ noDelay: true }, (client) => proxy.accept(client, port));
      await once(listener.listen(0, '127.0.0.1'), 'listening');
      proxy.listeners.set(port, listener);
    }
    return proxy;
  }

  /** The topology's address, through this proxy. */
  get address(): RedisAddress {
    return this.topology.addressVia((port) => (this.listeners.get(port)!.address() as AddressInfo).port);
  }

  /** How many connections are open. */
  get connections(): number {
    return this.links.size;
  }

  /** Closes the links, losing what is on its way, and closes new ones at once. */
  cut(links: Links = 'all'): void {
    this.apply({ kind: 'cut', links });
  }

  /** Accepts connections and holds every byte. What was held arrives after `heal`, as it would over TCP. */
  silence(links: Links = 'all'): void {
    this.apply({ kind: 'silence', links });
  }

  /** Makes bytes arrive `ms` late, in both directions or only towards the client. */
  delay(ms: number, links: Links = 'all', { repliesOnly = false } = {}): void {
    this.apply({ kind: 'delay', links, ms, repliesOnly });
  }

  /** Gives all links together this bandwidth in each direction. A sender that is faster finds its socket full. */
  throttle(megabitsPerSecond: number): void {
    this.apply({ kind: 'throttle', links: 'all', bytesPerMs: (megabitsPerSecond * 1000) / 8 });
  }

  /** Silences the subscribers' open links for good, as a NAT that forgot them would. New links work. */
  strandSubscribers(): void {
    for (const link of this.links) link.stranded ||= link.subscriber;
  }

  /** Holds new commands until the next call, and lets those held so far go on. Tells whether there were any. */
  holdCommands(): boolean {
    const anyHeld = [...this.links].some(({ queues }) => queues.some(({ chunks }) => chunks.length > 0));
    this.heal();
    this.apply({ kind: 'hold', links: 'commands' });
    return anyHeld;
  }

  heal(): void {
    this.apply(undefined);
  }

  async stop(): Promise<void> {
    this.cut();
    await Promise.all([...this.listeners.values()].map((listener) => once(listener.close(), 'close')));
  }

  private apply(fault: Fault | undefined): void {
    this.fault = fault;
    for (const link of this.links) this.deliver(link);
  }

  private faultOn(link: Link): Fault | undefined {
    if (link.stranded && this.fault?.kind !== 'cut') return { kind: 'silence', links: 'all' };
    const spared = link.subscriber ? 'commands' : 'subscribers';
    return this.fault?.links === spared ? undefined : this.fault;
  }

  private accept(client: Socket, port: number): void {
    this.connectedAt.push(performance.now());
    const server = connect({ host: '127.0.0.1', port, noDelay: true });
    const link: Link = { subscriber: false, sockets: [client, server], queues: [] };
    this.links.add(link);
    this.forward(link, client, server, false);
    this.forward(link, server, client, true);
    this.deliver(link);
  }

  private forward(link: Link, from: Socket, to: Socket, isReply: boolean): void {
    const queue: Link['queues'][number] = { to, isReply, chunks: [] };
    link.queues.push(queue);
    const enqueue = (data: Buffer | null): void => {
      this.bytes += data?.length ?? 0;
      if (data && !isReply && !link.subscriber) link.subscriber = SUBSCRIBE.test(data.toString('latin1', 0, 512));
      const fault = this.faultOn(link);
      const delayMs = fault?.kind === 'delay' && (isReply || !fault.repliesOnly) ? fault.ms : 0;
      let dueAt = performance.now() + delayMs;
      if (data && fault?.kind === 'throttle') {
        const direction = isReply ? 'replies' : 'commands';
        dueAt = this.freeAt[direction] = Math.max(dueAt, this.freeAt[direction]) + data.length / fault.bytesPerMs;
        if (dueAt > performance.now() + BUFFER_MS) {
          from.pause();
          setTimeout(() => from.resume(), dueAt - performance.now() - BUFFER_MS);
        }
      }
      queue.chunks.push({ data, dueAt });
      this.deliver(link);
    };
    from.on('data', enqueue);
    from.on('close', () => enqueue(null));
    from.on('error', () => undefined); // 'close' follows.
  }

  private deliver(link: Link): void {
    const fault = this.faultOn(link);
    if (fault?.kind === 'cut') link.sockets.forEach((socket) => socket.destroy());
    if (fault?.kind === 'silence') return;
    for (const queue of link.queues) {
      if (fault?.kind === 'hold' && !queue.isReply) continue;
      clearTimeout(queue.timer);
      while (queue.chunks[0] && (queue.to.destroyed || queue.chunks[0].dueAt <= performance.now())) {
        const { data } = queue.chunks.shift()!;
        if (queue.to.destroyed) continue;
        if (data) queue.to.write(data);
        else queue.to.destroySoon();
      }
      if (queue.chunks[0])
        queue.timer = setTimeout(() => this.deliver(link), queue.chunks[0].dueAt - performance.now());
    }
    if (link.sockets.every((socket) => socket.destroyed)) this.links.delete(link);
  }
}
