import type { MethodInfo } from '../internals/method-info.js';
import { describeRoute } from '../internals/route-metadata.js';

/** These count anywhere in a name. */
const PARTS = /token|secret|passw|passphrase|jwt|api.?key|signature|session|credential|bearer|hmac|auth(?!or(?!i[sz]))/;
/** These count only as whole words, unlike the "key" in "keyword". */
const WORDS = /(^|[^a-z])(key|sig|sid|sess|cert|pass|pwd|pin|otp|nonce|ticket|licen[cs]e)($|[^a-z])/;
/** These name a place in a list, or a row. */
const HARMLESS = /^((sort|page|next|next.?page|continuation).?(key|token)|(ticket|licen[cs]e|pin|cert).?id)$/;

/** Whether a header, cookie or parameter is named like a credential, such as `x-api-key` or `accessToken`. */
export function namesCredential(name: string): boolean {
  const words = name.replace(/([a-z])([A-Z])/g, '$1-$2').toLowerCase();
  return (PARTS.test(name.toLowerCase()) || WORDS.test(words)) && !HARMLESS.test(words);
}

/** The route's path parameter that is named like a credential, as in `/reset/:token`. A plain `:key` is an id. */
export function credentialInPath(info: MethodInfo): string | undefined {
  const names = describeRoute(info).paths.flatMap((path) => `${path}`.match(/(?<=[:*])\w+/g) ?? []);
  return names.find((name) => name !== 'key' && namesCredential(name));
}
