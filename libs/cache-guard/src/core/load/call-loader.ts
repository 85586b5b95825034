import { types } from 'node:util';
import { CacheGuardError } from '../../support/errors.js';
import type { CacheCall } from '../model/cache-call.js';
import type { LoadContext } from '../model/loader.js';

/** Runs a call's loader. That of a batch is given each id once, and resolves to a Map from id to value. */
export function callLoader(
  call: CacheCall,
  wanted: readonly { readonly id: unknown }[],
  context: LoadContext,
): unknown {
  return call.loader ? call.loader(context, call.args) : loadBatch(call, wanted, context);
}

async function loadBatch(call: CacheCall, wanted: readonly { id: unknown }[], context: LoadContext): Promise<unknown> {
  const result = await call.batchLoader!([...new Set(wanted.map(({ id }) => id))], context, call.args);
  if (types.isMap(result)) return result;
  const message = `The batch loader of "${call.policy.name}" must return a Map from id to value.`;
  throw new CacheGuardError('INVALID_USAGE', message);
}
