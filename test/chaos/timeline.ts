import { entriesOf, overlap, type Fault, type History, type Span, type Write } from './history.js';

/** How long instances that reach Redis again may take to agree. */
export const RECOVERY_MS = 3000;

/** Who could reach Redis when. */
export class Timeline {
  private readonly outages: Fault[][];
  private readonly disturbances: (Span & Pick<Fault, 'freezes'>)[][];

  constructor(private readonly history: History) {
    const aways = entriesOf(history, 'away');
    this.outages = history.lives.map((_, instance) =>
      history.faults.filter(({ cutsOff }) => cutsOff === instance || cutsOff === 'all'),
    );
    this.disturbances = this.outages.map((outages, instance) => {
      const own = aways.filter((entry) => entry.instance === instance);
      const believed = own.flatMap(({ at, away }, index) =>
        away ? [{ start: at, end: own[index + 1]?.at ?? Infinity }] : [],
      );
      return [...outages, ...believed];
    });
  }

  /** The end of the first `RECOVERY_MS` after `since` in which all these instances could reach Redis. */
  recoveredAt(instances: number[], since: number): number {
    let start = since;
    for (const outage of instances.flatMap((instance) => this.outages[instance]!).sort((a, b) => a.start - b.start)) {
      if (overlap(outage, { start, end: start + RECOVERY_MS })) start = outage.end;
    }
    return start + RECOVERY_MS;
  }

  /** Whether the instance reached Redis throughout, and knew it: a stalled machine can look like an outage to it. */
  isConnected(instance: number, span: Span): boolean {
    return !this.disturbances[instance]!.some((disturbance) => overlap(disturbance, span));
  }

  /** Whether the instance was frozen in this span, and nothing else kept it from Redis. */
  wasOnlyFrozen(instance: number, span: Span): boolean {
    const met = this.disturbances[instance]!.filter((disturbance) => overlap(disturbance, span));
    return met.length > 0 && met.every(({ freezes }) => freezes);
  }

  /** Whether nothing at all was amiss, nor still being mended. */
  isQuiet(span: Span): boolean {
    const widened = { start: span.start - RECOVERY_MS, end: span.end };
    return ![...this.history.faults, ...this.disturbances.flat()].some((fault) => overlap(fault, widened));
  }

  /** Whether Redis has the write for good, so that it no longer depends on the instance that made it. */
  isDurable(write: Write): boolean {
    // The guess can be wrong while the writer's outbox is on its way to Redis.
    if (write.inTransaction && !this.isConnected(write.instance, write)) return false;
    return write.propagated && !this.history.faults.some((fault) => fault.losesWrites && overlap(fault, write));
  }
}
