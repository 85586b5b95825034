import { types } from 'node:util';
import { isObservable, Observable } from 'rxjs';
import { UnitOfWork, WritingRequest, type LoadScope } from '../core/load/load-scope.js';

/** Runs the code of one app that may write, a request or a method, inside a unit of work. */
export class UnitsOfWork {
  /** The units of requests that only their HTTP method has marked as writing. They may yet turn out to be reads. */
  private readonly presumed = new WeakSet<UnitOfWork>();

  constructor(private readonly scope: LoadScope) {}

  /** A unit for a request whose HTTP method may write. */
  forRequest(): UnitOfWork {
    const unit = new UnitOfWork(undefined, new WritingRequest());
    this.presumed.add(unit);
    return unit;
  }

  /** Says what the caller's request has turned out to be. A write is final, since a batch may hold both kinds. */
  classifyRequest(mayWrite: boolean): void {
    const unit = this.scope.unit();
    if (!unit || !this.presumed.has(unit)) return;
    // eslint-disable-next-line no-restricted-syntax -- the unit is this library's own
    unit.mayWrite = mayWrite;
    if (mayWrite) this.presumed.delete(unit);
  }

  /** Calls `work` inside `unit`, which lasts until the function that `work` is given has been called. */
  enter<T>(unit: UnitOfWork, work: (leave: () => void) => T): T {
    let hasLeft = false;
    const leave = (): void => {
      if (!hasLeft) this.scope.leave();
      hasLeft = true;
    };
    try {
      return this.scope.enterUnit(unit, () => work(leave));
    } catch (error) {
      leave();
      throw error;
    }
  }

  /** Calls `work` inside `unit`, which lasts until its result has settled. */
  run(unit: UnitOfWork, work: () => unknown): unknown {
    return this.enter(unit, (leave) => {
      const result = work();
      if (types.isPromise(result)) return result.finally(leave);
      leave();
      return result;
    });
  }

  /** Calls code that writes: inside its caller's unit if that may write, and otherwise inside a new one. */
  write(work: () => unknown): unknown {
    const callers = this.scope.unit();
    const unit = callers?.mayWrite ? callers : new UnitOfWork(callers);
    const follow = (result: unknown): unknown => (isObservable(result) ? this.subscribedIn(unit, result) : result);
    const result = this.run(unit, work);
    return types.isPromise(result) ? result.then(follow) : follow(result);
  }

  /** An Observable does its work when it is subscribed to, and its subscriber may by then be inside a unit. */
  private subscribedIn(fallback: UnitOfWork, source: Observable<unknown>): Observable<unknown> {
    return new Observable((subscriber) => {
      const subscribers = this.scope.unit();
      this.enter(subscribers?.mayWrite ? subscribers : fallback, (leave) => {
        source.subscribe(subscriber);
        subscriber.add(leave);
      });
    });
  }
}
