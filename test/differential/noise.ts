import type { Random } from '../chaos/random.js';

const REQUEST_IDS = `x-request-id x-amzn-trace-id cf-ray x-vercel-id fly-request-id x-azure-ref x-kong-request-id
  x-varnish rndr-id x-railway-request-id cloudfront-viewer-address traceparent`.split(/\s+/);
/** Most requests come by one way. The edge keeps apart those that come by others. */
const SENT_IDS = [...REQUEST_IDS, ...Array<string>(8 * REQUEST_IDS.length).fill('x-request-id')];
const COOKIES = ['_ga', '_ga_XYZ', '_gid', '_fbp', 'AWSALB', '__cf_bm'];

/** What is added to one request on its way: header lines, cookies and a query parameter. */
export interface Noise {
  headers: string;
  cookies: string[];
  query?: string;
}

/** No proxy and no analytics. */
export const silence = (): Noise => ({ headers: '', cookies: [] });

/** What proxies and analytics add, with new values each time. */
export function noise(random: Random): Noise {
  const value = () => random.below(2 ** 31).toString(36);
  const sometimes = (share: number, line: string) => (random.fraction() < share ? `${line}\r\n` : '');
  const headers =
    `${random.pick(SENT_IDS)}: ${value()}\r\n` +
    sometimes(0.1, `referer: https://${random.pick(['news', 'search'])}.test/`) +
    sometimes(0.1, `x-forwarded-proto: https`) +
    sometimes(0.05, 'cache-control: max-age=0') +
    // One that the cache has never heard of.
    sometimes(0.01, `x-gateway-hop: ${value()}`);
  const cookies = Array.from({ length: random.below(3) }, () => `${random.pick(COOKIES)}=${value()}`);
  const query =
    random.fraction() < 0.1 ? random.pick([`gclid=${value()}`, 'utm_source=mail', 'utm_source=ad']) : undefined;
  return { headers, cookies, query };
}
