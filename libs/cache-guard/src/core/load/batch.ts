import { types } from 'node:util';
import { Batcher } from '../../support/batcher.js';
import { CacheGuardError } from '../../support/errors.js';
import { Load, type Member, type Result } from './load.js';
import type { Policy } from '../policy/policy.js';
import type { BatchLoader } from '../model/read-request.js';
import type { Runtime } from '../runtime.js';

/** One id of a batch, ready to be loaded. */
export interface BatchMember extends Member {
  load: Load | undefined;
}

interface Request {
  readonly id: unknown;
  readonly member: BatchMember;
}

/** The source of a batch's reads. Each takes the way of a single read; those that must load meet here again. */
export class Batch {
  private readonly batcher = new Batcher<Request, Result>((requests) => this.run(requests));

  constructor(
    private readonly runtime: Runtime,
    private readonly policy: Policy,
    private readonly loader: BatchLoader,
  ) {}

  load(id: unknown, member: BatchMember): Promise<Result> {
    return this.batcher.add({ id, member });
  }

  private async run(requests: Request[]): Promise<Result[]> {
    const wanted = requests.filter(({ member }) => !member.ended);
    if (wanted.length === 0) return [];
    const members = wanted.map(({ member }) => member);
    const ids = [...new Set(wanted.map(({ id }) => id))];
    const load = new Load(this.runtime, this.policy, members, async (context) =>
      checkedMap(await this.loader(ids, context), this.policy),
    );
    for (const member of members) member.load = load;
    const result = await load.run();
    const values = result.value as ReadonlyMap<unknown, unknown>;
    return requests.map(({ id }) => (result.kind === 'value' ? { kind: 'value', value: values.get(id) } : result));
  }
}

/** What a batch loader returned, if it is a Map. */
export function checkedMap(result: unknown, { name }: Policy): ReadonlyMap<unknown, unknown> {
  if (types.isMap(result)) return result as ReadonlyMap<unknown, unknown>;
  throw new CacheGuardError('INVALID_USAGE', `The batch loader of "${name}" must return a Map from id to value.`);
}
