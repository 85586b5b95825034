import { CacheGuardError, refusal } from '../support/errors.js';
import type { Child, Parent } from './ambient.js';
import { Flight, type FlightKind, type LoadingRead, type Outcome } from './flight.js';
import type { Runtime } from './runtime.js';

/** Singleflight: at most one flight for each entry that new callers can join. */
export class Flights {
  private readonly joinable = new Map<string, Flight>();
  private readonly all = new Set<Flight>();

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
    this.all.add(flight);
    if (kind !== 'private') this.joinable.set(read.address.id, flight);
    return flight;
  }

  /** The flight's outcome. A loader that waits for it lends out its slot meanwhile, and may not wait for itself. */
  join(flight: Flight, parent: Parent | undefined): Promise<Outcome> {
    if (!parent) return flight.outcome;
    if (leadsTo(flight, parent, new Set())) {
      const { name } = flight.read.policy;
      const message = `A loader of "${name}" asks, directly or through other loaders, for the key that it is loading.`;
      throw new CacheGuardError('RECURSIVE_LOAD', message);
    }
    const done = parent.waitFor(flight);
    flight.promote();
    return flight.outcome.finally(done);
  }

  /** Ends every flight and load with a refusal. */
  abandonAll(): void {
    const reason = refusal('CLOSED', 'The cache was closed during the load.');
    for (const flight of this.all) flight.abandon(reason);
    for (const load of this.runtime.overdue) load.end();
  }

  private readonly forget = (flight: Flight): void => {
    const { id } = flight.read.address;
    this.all.delete(flight);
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
