import { Agent, request as httpRequest, type IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

// Below the smallest listen backlog in common use, which is 128 on macOS.
const CONNECTS_AT_ONCE = 100;
const REQUEST_TIMEOUT_MS = 60_000;

/** Which requests to send, and how hard. */
interface TrafficPlan {
  /** Spread evenly over the instances; each carries one request at a time. */
  connections: number;
  /** By default, as fast as they are answered. */
  perSecond?: number;
  /** The id of the product to ask for in the nth request, or `undefined` to stop. */
  product: (n: number) => number | undefined;
  /** Order one of the product, in place of reading it. */
  order?: boolean;
  /** How long a client waits for an answer. By default a minute. */
  timeoutMs?: number;
  /** By default 200. */
  expectedStatus?: number;
  /** Gets each answer that has the expected status, with the `performance.now()` at which its request began. */
  onAnswer?: (body: string, startedAt: number) => void;
}

/** What came of some traffic. */
interface Tally {
  requests: number;
  /** Requests with no answer, or with another status than the expected one. */
  errors: number;
  /** Requests that `X-Cache` did not mark as `HIT` or `STALE`. */
  waited: number;
  latenciesMs: number[];
}

interface Connection {
  url: URL;
  agent: Agent;
}

/** Reads or orders products over kept-alive connections, which are all opened before the first is sent. */
export async function sendTraffic(urls: string[], plan: TrafficPlan): Promise<Tally> {
  const connections = Array.from({ length: plan.connections }, (_, index) => ({
    url: new URL(urls[index % urls.length] as string),
    agent: new Agent({ keepAlive: true, maxSockets: 1 }),
  }));
  const tally: Tally = { requests: 0, errors: 0, waited: 0, latenciesMs: [] };
  const turn = plan.perSecond ? pacer(plan.perSecond) : undefined;

  const drive = async (connection: Connection): Promise<void> => {
    for (;;) {
      await turn?.();
      const id = plan.product(tally.requests);
      if (id === undefined) return;
      tally.requests++;
      const startedAt = performance.now();
      const response = await (plan.order
        ? request(connection, `/products/${id}/orders`, plan.timeoutMs, '{"quantity":1}')
        : request(connection, `/products/${id}`, plan.timeoutMs));
      tally.latenciesMs.push(performance.now() - startedAt);
      if (response?.statusCode === (plan.expectedStatus ?? 200)) plan.onAnswer?.(response.body, startedAt);
      else tally.errors++;
      if (!['HIT', 'STALE'].includes(String(response?.headers['x-cache']))) tally.waited++;
    }
  };

  try {
    for (let from = 0; from < connections.length; from += CONNECTS_AT_ONCE) {
      await Promise.all(connections.slice(from, from + CONNECTS_AT_ONCE).map((each) => request(each, '/health/ready')));
    }
    await Promise.all(connections.map(drive));
    return tally;
  } finally {
    for (const { agent } of connections) agent.destroy();
  }
}

/** Part of a plan, with so many connections that slow answers never hold back the next request. */
export function openLoop(
  perSecond: number,
  timeoutMs: number,
): Required<Pick<TrafficPlan, 'connections' | 'perSecond' | 'timeoutMs'>> {
  return { perSecond, timeoutMs, connections: perSecond * Math.ceil(timeoutMs / 1000 + 1) };
}

/** A plan's `product` that goes round the ids from 1 to `count` for as long as `going` says so. */
export function cycle(count: number, going: (n: number) => boolean): TrafficPlan['product'] {
  return (n) => (going(n) ? 1 + (n % count) : undefined);
}

/** True for this long after it is first asked. */
export function lasting(durationMs: number): () => boolean {
  let endsAt: number | undefined;
  return () => performance.now() < (endsAt ??= performance.now() + durationMs);
}

/** Hands out evenly spaced turns. Time lost to slow answers is not made up in a burst. */
function pacer(perSecond: number): () => Promise<void> {
  let nextAt = 0;
  return () => {
    const now = performance.now();
    nextAt = Math.max(nextAt + 1000 / perSecond, now);
    return sleep(nextAt - now);
  };
}

/** A GET, or with `json` a POST. Resolves when the whole answer has been read, or to `undefined` if there was none. */
function request(
  { url, agent }: Connection,
  path: string,
  timeout = REQUEST_TIMEOUT_MS,
  json?: string,
): Promise<(IncomingMessage & { body: string }) | undefined> {
  const post = json && { method: 'POST', headers: { 'content-type': 'application/json' } };
  return new Promise((resolve) => {
    const sent = httpRequest({ host: url.hostname, port: url.port, path, agent, timeout, ...post }, (response) => {
      let body = '';
      response.setEncoding('utf8').on('data', (chunk: string) => (body += chunk));
      response.once('close', () => resolve(response.complete ? Object.assign(response, { body }) : undefined));
    });
    sent.on('timeout', () => sent.destroy()).on('error', () => resolve(undefined));
    sent.end(json);
  });
}
