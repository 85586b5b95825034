import { IGNORED_CONTEXT_RULE, type IgnoredContext } from '../../inputs/neutral.js';
import { is, rule, type Rule } from '../../support/rules.js';

// What does not identify a caller, and so splits a private response only if its handler reads it.

const TRANSPORT = `accept-encoding cache-control cdn-loop cf-connecting-ip cf-visitor connection content-length
  content-type date expect host if-match if-modified-since if-none-match if-unmodified-since keep-alive pragma priority
  proxy-connection te trailer transfer-encoding true-client-ip upgrade via x-envoy-attempt-count
  x-envoy-expected-rq-timeout-ms x-envoy-external-address x-forwarded-for x-forwarded-port x-forwarded-proto
  x-forwarded-scheme x-forwarded-server x-original-forwarded-for x-real-ip x-scheme :authority :method :path :scheme`;

const TRACING = `b3 baggage cf-ray correlation-id elastic-apm-traceparent newrelic request-id sentry-trace traceparent
  tracestate uber-trace-id x-amz-cf-id x-amzn-trace-id x-azure-ref x-b3-flags x-b3-parentspanid x-b3-sampled x-b3-spanid
  x-b3-traceid x-cloud-trace-context x-correlation-id x-datadog-origin x-datadog-parent-id x-datadog-sampling-priority
  x-datadog-tags x-datadog-trace-id x-ot-span-context x-queue-start x-request-id x-request-start x-span-id x-trace-id`;

const BROWSER = `dnt postman-token purpose referer sec-ch-ua sec-ch-ua-mobile sec-ch-ua-platform sec-fetch-dest
  sec-fetch-mode sec-fetch-site sec-fetch-storage-access sec-fetch-user sec-gpc sec-purpose upgrade-insecure-requests
  user-agent`;

// Not whole prefixes such as `x-vercel-`: those also carry the country, or the user whom the platform signed in.
const PLATFORMS = `akamai-origin-hop akamai-grn cf-connecting-ipv6 cf-pseudo-ipv4 client-ip cloudfront-forwarded-proto
  cloudfront-viewer-address cloudfront-viewer-http-version cloudfront-viewer-tls connect-time do-connecting-ip
  fastly-client-ip fastly-ff fly-client-ip fly-forwarded-port fly-forwarded-proto fly-forwarded-ssl fly-request-id
  fly-traceparent fly-tracestate function-execution-id kong-request-id max-forwards render-proxy-ttl request-context
  rndr-id total-route-time x-amzn-request-id x-amzn-requestid x-appengine-request-log-id x-appgw-trace-id x-arr-log-id
  x-azure-clientip x-azure-requestchain* x-azure-socketip x-client-ip x-client-port x-fd-ref x-forwarded-ssl
  x-kong-request-id x-ms-client-request-id x-ms-request-id x-nf-client-connection-ip x-nf-request-id x-railway-edge
  x-railway-request-id x-timer x-varnish x-vercel-forwarded-for x-vercel-id x-vercel-proxied-for
  x-vercel-proxy-signature*`;

const ANALYTICS_COOKIES = `_ga _ga_* _gid _gat _gat_* _gac_* _gcl_* _dc_gtm_* __utm* __gads __gpi _fbp _fbc _clck _clsk
  _uetsid _uetvid _hj* _pk_* _ttp _pin_unauth _rdt_uuid _scid _dd_s __hstc __hssc __hssrc hubspotutk ajs_anonymous_id
  amp_* AMP_* mp_* ph_phc_* ai_session ai_user`;

const PROXY_COOKIES = `AWSALB AWSALBCORS AWSALBTG AWSALBTGCORS AWSALBAPP-* AWSELB AWSELBCORS ARRAffinity
  ARRAffinitySameSite ApplicationGatewayAffinity* ASLBSA ASLBSACORS GCLB GCILB INGRESSCOOKIE __cf_bm __cflb _cfuvid
  cf_clearance _abck ak_bmsc bm_sv bm_sz`;

const TRACKING_PARAMETERS = `utm_* gclid gclsrc gad_source gad_campaignid gbraid wbraid dclid srsltid _ga _gl fbclid
  igshid msclkid ttclid twclid li_fat_id yclid mc_cid mc_eid mkt_tok _hsenc _hsmi`;

/** More names, or prefixes that end in `*`, that do not split a private response unless its handler reads them. */
export interface IgnoreOptions {
  /** Request headers, in any case. */
  headers?: readonly string[];
  /** Cookies. */
  cookies?: readonly string[];
  /** Query parameters. */
  query?: readonly string[];
  /** Parts of the async context that split nothing even if they are read. These are whole names, or storages. */
  context?: IgnoredContext;
}

// A lone `*` would take in the credentials.
const names = rule(
  "an array of names, or of prefixes such as 'x-edge-*'",
  (value) => is.texts.accepts(value) && (value as string[]).every((name) => /^[^*]+\*?$/.test(name)),
);

/** The validation rule for `ignore`. */
export const IGNORE_RULE: Rule = is.object({
  headers: names,
  cookies: names,
  query: names,
  context: IGNORED_CONTEXT_RULE,
});

/** A set of names and prefixes. */
export class NameList {
  private readonly names: ReadonlySet<string>;
  private readonly prefixes: readonly string[];

  constructor(builtIn: string, added: readonly string[]) {
    const patterns = [...builtIn.split(/\s+/), ...added];
    this.names = new Set(patterns);
    this.prefixes = patterns.filter((pattern) => pattern.endsWith('*')).map((pattern) => pattern.slice(0, -1));
  }

  has(name: string): boolean {
    return this.names.has(name) || this.prefixes.some((prefix) => name.startsWith(prefix));
  }
}

/** The neutral headers, cookies and query parameters of one app: the built-in ones, and those of `ignore`. */
export class Ignored {
  readonly headers: NameList;
  readonly cookies: NameList;
  readonly query: NameList;

  constructor({ headers = [], cookies = [], query = [] }: IgnoreOptions = {}) {
    const lowerCase = headers.map((name) => name.toLowerCase());
    this.headers = new NameList(`${TRANSPORT} ${TRACING} ${BROWSER} ${PLATFORMS}`, lowerCase);
    this.cookies = new NameList(`${ANALYTICS_COOKIES} ${PROXY_COOKIES}`, cookies);
    this.query = new NameList(TRACKING_PARAMETERS, query);
  }
}
