import type { Exchange } from './exchange.js';

const EXAMPLES = 20;

/** What a run has found. */
export class Result {
  requests = 0;
  /** Responses that said `X-Cache: HIT`. A route that only calls a cached provider never does. */
  hits = 0;
  notModified = 0;
  /** How often the plain app gave each status. */
  readonly statuses: Record<number, number> = {};
  /** How often each other thing was done, such as a job or a restart. */
  readonly events: Record<string, number> = {};
  disagreements = 0;
  /** The first disagreements, each with the number of requests until then. */
  readonly examples: (Exchange & { at: number })[] = [];

  addRequest(exchange: Exchange): void {
    this.requests++;
    this.statuses[exchange.plain.status] = (this.statuses[exchange.plain.status] ?? 0) + 1;
    if (exchange.outcome === 'HIT') this.hits++;
    if (exchange.notModified) this.notModified++;
    this.judge(exchange);
  }

  /** Counts something that is no request, with what it compared. */
  addEvent(name: string, exchange?: Exchange): void {
    this.events[name] = (this.events[name] ?? 0) + 1;
    if (exchange) this.judge(exchange);
  }

  private judge(exchange: Exchange): void {
    if (!exchange.agrees && this.disagreements++ < EXAMPLES) this.examples.push({ ...exchange, at: this.requests });
  }
}
