import { causeOf } from '../../redis/connection/errors.js';
import { EXIT, Failure } from '../failure.js';

/** What to try, by the cause. The first that matches counts. */
const HINTS: [cause: RegExp, hint: string][] = [
  [/cluster support disabled/, 'Leave out --cluster.'],
  [/NOPERM.*(key|channel)/i, "Check --namespace and --key-prefix against the user's ACL."],
  [/unknown command .eval/i, 'If this is a Sentinel, add --sentinel NAME.'],
  [/sentinels are unreachable/, "Check the Sentinels' addresses and password, and the name in --sentinel."],
  [/WRONGPASS|NOAUTH/, 'Check the user and password in the URL.'],
  [/certificate/, 'For a private authority, name its certificate in NODE_EXTRA_CA_CERTS.'],
];

/** The failure for a Redis that gave no answer, or an error. */
export function redisFailure(trouble: unknown): Failure {
  const cause = trouble === undefined ? 'the Cluster is down, or a slot is moving' : causeOf(trouble);
  // The library's own words for this name an option of the module.
  if (cause.includes('one node of a Cluster'))
    return new Failure(EXIT.failed, 'This is one node of a Cluster. Add --cluster.');
  const hint = HINTS.find(([pattern]) => pattern.test(cause))?.[1];
  return new Failure(EXIT.failed, `Redis cannot be used (${cause}).${hint ? ` ${hint}` : ''}`);
}
