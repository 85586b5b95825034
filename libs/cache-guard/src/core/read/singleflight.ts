import { Chain } from '../../support/chain.js';
import { CacheGuardError } from '../../support/errors.js';
import type { Child, Parent } from '../load/load-scope.js';
import { Flight, type FlightKind, type LoadingRead } from '../load/flight.js';
import { closed, failure, timedOut, type Outcome } from '../load/outcome.js';
import type { Runtime } from '../runtime.js';

const TIMEOUT_SLACK = 0.1;

/** Singleflight: at most one flight for each entry that new callers can join. */
export class Singleflight {
  private readonly joinable = new Map<string, Flight>();
  private readonly all = new Chain<Flight>();

  constructor(private readonly runtime: Runtime) {}

  /** The flight that a caller who asks now may wait for. One that was overtaken by an invalidation is detached. */
  find(id: string): Flight | undefined {
    const flight = this.joinable.get(id);
    if (!flight?.isOutdated()) return flight;
    this.joinable.delete(id);
    return undefined;
  }

  /** Makes a flight, which the caller must start. */
  create(read: LoadingRead, kind: FlightKind): Flight {
    const flight = new Flight(this.runtime, read, kind, this.forget);
    this.all.push(flight);
    if (kind !== 'private') this.joinable.set(read.address.id, flight);
    return flight;
  }

  /** The flight's outcome for one read. A loader that waits for it lends out its slot meanwhile. */
  join(flight: Flight, read: LoadingRead): Promise<Outcome> {
    const { parent, policy } = read;
    if (parent && (parent.isLoading(read.address.id) || leadsTo(flight, parent, new Set()))) {
      const message = `A loader of "${policy.name}" asks, directly or through others, for the key that it is loading.`;
      const error = new CacheGuardError('RECURSIVE_LOAD', message);
      if (flight.read === read) flight.fail(error);
      throw error;
    }
    // A read that goes round again, or has a shorter timeout than the flight's, needs a timer of its own.
    const endsAt = read.startedAt + policy.timeoutMs;
    const outcome =
      flight.endsAt - endsAt > TIMEOUT_SLACK * policy.timeoutMs ? this.until(endsAt, flight, read) : flight.outcome;
    if (!parent) return outcome;
    const done = parent.waitFor(flight);
    flight.promote();
    return outcome.finally(done);
  }

  /** Ends every flight and load with a refusal. */
  abandonAll(): void {
    const reason = closed();
    while (this.all.first) this.all.first.abandon(reason);
    for (const load of this.runtime.overdue) load.end();
  }

  private until(endsAt: number, flight: Flight, read: LoadingRead): Promise<Outcome> {
    const { clock } = this.runtime;
    return new Promise((resolve) => {
      const timer = clock.after(Math.max(0, endsAt - clock.now()), () => resolve(failure(timedOut(read))));
      void flight.outcome.then(resolve).then(() => timer.cancel());
    });
  }

  private readonly forget = (flight: Flight): void => {
    const { id } = flight.read.address;
    this.all.remove(flight);
    if (this.joinable.get(id) === flight) this.joinable.delete(id);
  };
}

function leadsTo({ load }: Child, target: Parent, seen: Set<Parent>): boolean {
  if (!load || load.ended || seen.has(load)) return false;
  if (load === target) return true;
  seen.add(load);
  for (const child of load.children) if (leadsTo(child, target, seen)) return true;
  return false;
}
