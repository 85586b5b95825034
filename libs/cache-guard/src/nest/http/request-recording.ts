import { inspect } from 'node:util';
import type { LoadContext } from '../../core/model/request.js';
import { unwatched, watchFields } from '../../support/watch.js';
import type { ValueCodec } from '../../values/codec.js';
import { argumentsKey } from '../../values/keys.js';
import {
  rawOf,
  sessionContents,
  sessionOf,
  RequestWatch,
  inputText,
  type InputTexts,
} from '../internals/request-inputs.js';
import type { HttpRequest } from './messages.js';
import type { PrivateScope } from './private-scope.js';

const WHOLE = { depth: 8, maxArrayLength: null, maxStringLength: null };

/** The handler of one load, with its request. */
export interface Handling {
  readonly request: HttpRequest;
  readonly context: LoadContext;
  readonly run: () => unknown;
}

/**
 * Runs a handler under a private scope, and adds to the load's inputs what it reads from its request beyond the variant.
 * `queryReads` is how often Nest itself will read the query, for parameters that the variant has.
 */
export async function recordReads(
  { request, context, run }: Handling,
  scope: PrivateScope,
  codec: ValueCodec,
  queryReads: number,
): Promise<unknown> {
  // Lets the stale response go out first, or what the platform reads to send it would count as the handler's.
  if (context.background) await new Promise(setImmediate);
  const { recorder } = context;
  const read: InputTexts = new Map();
  const onRead = (input: string): void => {
    if (read.has(input) || scope.covers(input) || (input === 'query' && queryReads-- > 0)) return;
    read.set(input, inputText(request, input, codec));
    recorder.add(input, () => read.get(input));
  };
  const caller = unwatched(() => scope.callerOf(request));
  const watch = RequestWatch.join(request, onRead);
  for (const holder of [request, rawOf(request), (request as { res?: object }).res]) {
    if (holder) recorder.watched.add(holder);
  }
  try {
    return await run();
  } catch (error) {
    if (watch.hasLentObjects) readThrough(error, codec);
    if (!watch.hasLentObjects || (error as Error | undefined)?.name !== 'DataCloneError') throw error;
  } finally {
    watch.leave(onRead);
    if (!unwatched(() => scope.admits(request, caller, read))) context.keepPrivate();
  }
  // `structuredClone` refuses the watch's proxies. A read may be repeated, but unwatched its result cannot be stored.
  context.keepPrivate();
  return run();
}

/** Runs a handler whose variant does not hold the session. A hit would skip a change to that, such as signing out. */
export async function guardSession({ request, context, run }: Handling): Promise<unknown> {
  const session = sessionOf(request);
  if (typeof session !== 'object' || session === null) return run();
  // Not JSON, which throws for a BigInt or a cycle in what a guard has attached.
  const contents = (): string => inspect(sessionContents(request), WHOLE);
  const before = contents();
  // Setting what this session has already would change the next one.
  const undo = watchFields(session, { read() {}, readAll() {}, write: () => context.keepPrivate() });
  try {
    return await run();
  } finally {
    undo();
    if (sessionOf(request) !== session || contents() !== before) context.keepPrivate();
  }
}

/** An error that holds the headers reads the request only when it is serialised. A result that does is not stored. */
function readThrough(error: unknown, codec: ValueCodec): void {
  try {
    argumentsKey([error], codec);
  } catch {
    // Then it cannot be stored either.
  }
}
