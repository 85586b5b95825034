import type { InputSource } from '../../inputs/inputs.js';
import type { ValueCodec } from '../../values/codec.js';
import { argumentsKey } from '../../values/keys.js';
import { connectionOf, rawOf, sessionOf } from '../internals/request-properties.js';
import { cookieName, cookiePairs } from './cookies.js';
import { locationOf } from './location.js';
import type { HttpRequest } from './messages.js';

/** Inputs of a request, by name, each with the text of its value. `undefined` is a value that cannot be compared. */
export type InputTexts = Map<string, string | undefined>;

/** The text of one input, such as `header:referer` or `request.ip`. Entries store these names, so they must not change. */
export function inputText(request: HttpRequest, input: string, codec: ValueCodec): string | undefined {
  try {
    return argumentsKey([inputValue(request, input)], codec);
  } catch {
    return undefined;
  }
}

/** A request, as the source of the inputs that entries name. */
export function requestSource(request: HttpRequest, codec: ValueCodec): InputSource {
  return { textOf: (input) => inputText(request, input, codec) };
}

function inputValue(request: HttpRequest, input: string): unknown {
  const [, kind, name = ''] = /^([^:.]*)[:.]?(.*)$/s.exec(input)!;
  switch (kind) {
    case 'header':
      return request.headers[name];
    case 'headers':
      return Object.entries(request.headers);
    case 'cookie':
      return cookiePairs(request).filter((pair) => cookieName(pair) === name);
    case 'query':
      return [locationOf(request), { ...request.query }];
    case 'url':
      return request.originalUrl ?? request.url;
    case 'socket':
      return connectionOf(request);
    case 'session id':
      return sessionOf(request)?.id ?? sessionOf(request)?.sessionId;
    case 'locals':
      return (request as { res?: { locals?: unknown } }).res?.locals;
    case 'request':
      return Reflect.get(request, name);
    case 'raw':
      return Reflect.get(rawOf(request) ?? {}, name);
    default:
      throw new TypeError('An input that a later release named.');
  }
}
