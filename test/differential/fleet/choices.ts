import { Random } from '../../chaos/random.js';
import type { Caller } from './app/context.js';
import type { Change, Move } from './app/moves.service.js';
import type { Tasks } from './app/tasks.js';
import { DRIVERS, ORMS, WORLD, type Driver } from './app/world.js';
import type { Place } from './fleet.js';
import type { Call } from './instance.js';

type Via = 'request' | 'job';

/** The seeded choices of a run. None depends on an answer, so a seed always gives the same calls. */
export class Choices extends Random {
  place = (): Place => this.pick([0, 1]);
  id = () => this.pick(WORLD.ids);
  value = () => 100 + this.below(1_000_000);
  chance = (share: number) => this.fraction() < share;
  via = (): Via => (this.chance(0.35) ? 'job' : 'request');
  caller = (): Caller => ({ tenant: this.pick(WORLD.tenants), user: this.pick(WORLD.users) });

  get(path: string, caller = this.caller()): Call {
    return { path, caller };
  }

  task<Name extends keyof Tasks>(
    task: Name,
    input: Parameters<Tasks[Name]>[0],
    via = this.via(),
    caller = this.caller(),
  ): Call {
    return { task, input, via, caller };
  }

  /** The paths whose answers depend on the caller. */
  contextPaths(): string[] {
    const ends = ['mine', 'salaries', 'summary', 'private', 'public', 'edge', 'offer', 'edge-offer'];
    return [...ends, `prices?ids=${[this.id(), this.id()]}`].map((end) => `/orders/${end}`);
  }

  /** The paths whose answers show one row of the stock. */
  stockPaths({ driver, id }: { driver: Driver; id: number }): string[] {
    const built = { pg: [`/quotes/${id}`], postgres: [], mysql2: [`/labels/${id}`, `/labels/${id}/page`] };
    const row = `/stock/${driver}/${id}`;
    return [row, `${row}/strict`, `${row}/page`, `/stock/${driver}`, ...built[driver]];
  }

  /** Any read. A few are jobs, with a caller's context or with none. */
  read(): Call {
    const id = this.id();
    switch (this.weighted({ context: 36, stock: 42, rate: 10, item: 10, job: 2 })) {
      case 'context':
        return this.get(this.pick(this.contextPaths()));
      case 'stock':
        return this.get(this.pick(this.stockPaths({ driver: this.pick(DRIVERS), id })));
      case 'rate':
        return this.get(`/rates/${id}`);
      case 'item':
        return this.get(`/items/${this.pick(ORMS)}/${id}`);
      case 'job': {
        const caller = this.chance(0.3) ? undefined : this.caller();
        return { task: this.pick(['summary', 'salaries']), input: {}, via: 'job', caller };
      }
    }
  }

  change(driver = this.pick(DRIVERS), id = this.id()): Change {
    return { driver, id, stock: this.value(), writer: this.pick(['evict', 'put', 'delete', 'set']) };
  }

  move(via: Via, change = this.change()): Move {
    const isDeclared = this.chance(0.2);
    // In a job, a read may be a hit that misses the transaction's own change, unless that has evicted the entry.
    const mayReadBack = via === 'request' || isDeclared || change.writer === 'evict' || change.writer === 'delete';
    return {
      ...change,
      isDeclared,
      begunBy: this.pick(['helper', 'callback']),
      readsBack: this.chance(0.7) && mayReadBack,
      ending: this.weighted({ commit: 5, rollback: 3, 'savepoint undone': 1, 'error swallowed': 1 }),
    };
  }

  /** A change of one row of the stock, with a transaction or without. */
  write(driver: Driver, id: number): Call {
    const [change, via] = [this.change(driver, id), this.via()];
    return this.chance(0.5) ? this.task('change', change, via) : this.task('move', this.move(via, change), via);
  }
}
