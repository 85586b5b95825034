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

/** The request headers that do not identify the caller. Every other header is part of a private variant. */
export const NEUTRAL_HEADERS: ReadonlySet<string> = new Set(`${TRANSPORT} ${TRACING} ${BROWSER}`.split(/\s+/));
