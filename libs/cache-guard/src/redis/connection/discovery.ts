import type { Backoff } from './backoff.js';
import type { Address } from './client-factory.js';
import type { Connection } from './connection.js';
import type { Connector } from './connector.js';
import { isSetupError } from './errors.js';

/** How many nodes are asked at once when none is connected, so that a silent one does not hold up the others. */
const MOST_ASKED = 3;

type Node = [host: string | null, port: number];
type SlotsReply = [first: number, last: number, primary: Node, ...replicas: Node[]][];

/** Slots that one primary serves. */
export interface SlotRange {
  readonly first: number;
  readonly last: number;
  readonly address: Address;
}

/** Who wants to know a Cluster's layout. */
export interface DiscoveryListener {
  /** The connections that can be asked. */
  connections(): Connection[];
  found(ranges: readonly SlotRange[]): void;
  failed(error: unknown): void;
}

/** Finds out which primary serves which slots of a Cluster. */
export class Discovery {
  /** Every node that serves slots, replicas too. */
  known: Address[] = [];
  /** What the start-up nodes' URLs say besides an address, such as a password. */
  private seedOptions: Partial<Address> = {};
  private round = 0;
  private running: Promise<void> | undefined;
  private timer: NodeJS.Timeout | undefined;
  private backoff: Backoff;
  private cause: unknown;
  private isClosed = false;

  constructor(
    private readonly connector: Connector,
    private readonly listener: DiscoveryListener,
  ) {
    this.backoff = connector.backoff();
  }

  /** Asks now, or joins the question under way. The node that redirected a command is the one that knows best. */
  refresh(via?: Connection): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.backoff.attempt();
    return (this.running ??= this.ask(via).then(
      (ranges) => this.conclude(undefined, () => this.listener.found(ranges)),
      (error: unknown) => this.conclude(error, () => this.listener.failed(error)),
    ));
  }

  /** Asks in a while, since some node is in trouble and may be replaced. */
  refreshSoon(): void {
    if (this.running || this.isClosed) return;
    this.timer ??= setTimeout(() => void this.refresh(), this.backoff.delayMs(this.cause));
  }

  /** Notes that all is well, so that the next trouble is looked into quickly. */
  rest(): void {
    this.backoff = this.connector.backoff();
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.timer);
  }

  private conclude(cause: unknown, tell: () => void): void {
    this.running = undefined;
    this.cause = cause;
    if (!this.isClosed) tell();
  }

  private async ask(via: Connection | undefined): Promise<SlotRange[]> {
    const round = this.round++;
    const connections = this.listener.connections();
    const connection = via ?? connections[round % connections.length];
    if (connection) return this.rangesOf(await connection.read('cluster', ['SLOTS']), connection);

    const nodes = await this.candidates();
    const asked = nodes.slice(0, MOST_ASKED).map((_, at) => nodes[(round * MOST_ASKED + at) % nodes.length]!);
    const askOne = async (own: Connection): Promise<SlotRange[]> =>
      this.rangesOf((await own.client.call('cluster', 'SLOTS')) as SlotsReply, own);
    return Promise.any(asked.map((address) => this.connector.once(address, askOne))).catch(
      ({ errors }: AggregateError) => Promise.reject(errors.find(isSetupError) ?? errors[0]),
    );
  }

  private async candidates(): Promise<Address[]> {
    const seeds = await this.connector.clients.seeds().catch((error: unknown) => {
      if (this.known.length === 0) throw error;
      return [];
    });
    this.seedOptions = seeds[0] ?? this.seedOptions;
    return [...new Map([...seeds, ...this.known].map((address) => [nameOf(address), address])).values()];
  }

  private rangesOf(reply: SlotsReply, { client }: Connection): SlotRange[] {
    if (reply.length === 0) throw new Error('the Cluster has no slots yet');
    // A node that does not know its own address leaves it empty.
    const addressOf = ([host, port]: Node): Address => ({
      ...this.seedOptions,
      ...this.connector.clients.mapped({ host: host || client.options.host!, port }),
    });
    this.known = reply.flatMap(([, , ...nodes]) => nodes.map(addressOf));
    return reply.map(([first, last, primary]) => ({ first, last, address: addressOf(primary) }));
  }
}

/** The text that tells one node from another. */
export function nameOf({ host, port }: Address): string {
  return `${host}:${port}`;
}
