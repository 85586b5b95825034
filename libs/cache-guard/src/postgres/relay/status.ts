import { messageOf } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import type { PostgresStats } from '../../integrations/metrics.js';

/** Knows whether changes are recorded and can be read, and logs when that changes. */
export class Status {
  private readAt = performance.now();
  private problem: string | undefined;
  private triggersLostAt: number | undefined;

  constructor(private readonly log: Log) {}

  get isFailing(): boolean {
    return this.problem !== undefined;
  }

  succeeded(): void {
    if (this.isFailing) this.log.info('PostgreSQL is back, and the changes made meanwhile are invalidated.');
    this.problem = undefined;
    this.readAt = performance.now();
  }

  failed(error: unknown): void {
    // A refused connection to a name with several addresses has a code and no message.
    const problem = messageOf(error) || String((error as NodeJS.ErrnoException).code);
    if (problem !== this.problem) {
      this.log.warn(`Changes in PostgreSQL cannot be read (${problem}). They are invalidated once they can.`);
    }
    this.problem = problem;
  }

  /** Notes what is wrong with the triggers, if anything. */
  inspected(problems: readonly string[]): void {
    if (problems.length > 0 && this.triggersLostAt === undefined) {
      this.log.warn(
        `Changes in PostgreSQL go unrecorded until the triggers are installed again: ${problems.join('; ')}.`,
      );
    }
    this.triggersLostAt = problems.length > 0 ? (this.triggersLostAt ?? performance.now()) : undefined;
  }

  stats(isSilent: boolean, waiting: { rows: number; since: number } | undefined): PostgresStats {
    const backlog = waiting?.rows ?? 0;
    const lagMs = waiting?.rows ? Math.round(performance.now() - waiting.since) : 0;
    const blindSince = this.triggersLostAt ?? (this.isFailing || isSilent ? this.readAt : undefined);
    if (blindSince === undefined) return { state: 'up', backlog, lagMs };
    return { state: 'away', backlog, lagMs: lagMs + Math.round(performance.now() - blindSince) };
  }
}
