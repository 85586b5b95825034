import { types } from 'node:util';
import { CacheGuardError } from '../../support/errors.js';
import { Held } from '../../values/hold.js';
import type { CacheCall, LoadContext } from '../model/request.js';

/** Runs a call's loader. That of a batch is given each id once, and resolves to a Map from id to value. */
export function callLoader(
  call: CacheCall,
  wanted: readonly { readonly id: unknown }[],
  context: LoadContext,
): unknown {
  const run = (args: readonly unknown[]): unknown =>
    call.loader ? call.loader(context, args) : loadBatch(call, wanted, context, args);
  // A query builder runs when it is awaited, which must be inside the load's async context too.
  return call.holdsObjects ? withSteadyArguments(call, run) : Promise.resolve(run(call.args));
}

/** A loader is given the caller's own objects while they are unchanged, so the caller can change them under it. */
async function withSteadyArguments(call: CacheCall, run: (args: readonly unknown[]) => unknown): Promise<unknown> {
  // A loop that reuses one object for many calls has ended by then.
  await Promise.resolve();
  const { args } = call;
  const atStart = Held.of(args)!;
  const result = await run(args);
  return call.isAnswered && atStart.restore() !== args ? run(call.args) : result;
}

async function loadBatch(
  call: CacheCall,
  wanted: readonly { id: unknown }[],
  context: LoadContext,
  rest: readonly unknown[],
): Promise<unknown> {
  const result = await call.batchLoader!([...new Set(wanted.map(({ id }) => id))], context, rest);
  if (types.isMap(result)) return result;
  const message = `The batch loader of "${call.policy.name}" must return a Map from id to value.`;
  throw new CacheGuardError('INVALID_USAGE', message);
}
