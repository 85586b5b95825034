import type { Connection } from '../connection.js';
import { findLostTriggers } from '../schema/inspect.js';
import type { Layout } from '../schema/layout.js';
import type { ChangeLog } from './change-log.js';
import type { Status } from './status.js';

const PRUNE_EVERY_MS = 1000;
/** For all the tables together. They take turns, so that many do not hold up a round. */
const INSPECT_EVERY_MS = 5000;

/** The chores between rounds: measuring the backlog, removing old records, and noticing a trigger that is lost. */
export class Housekeeper {
  private pruneAt = 0;
  private inspectAt = performance.now() + INSPECT_EVERY_MS;
  private inspections = 0;
  private readonly problems = new Map<number, string[]>();

  constructor(
    private readonly connection: Connection,
    private readonly layout: Layout,
    private readonly log: ChangeLog,
    private readonly status: Status,
  ) {}

  /** Does what is due. */
  async run(): Promise<void> {
    if (performance.now() >= this.pruneAt) await this.prune();
    if (performance.now() >= this.inspectAt) await this.inspectNext();
  }

  private async prune(): Promise<void> {
    this.status.measured(await this.log.measure());
    if (!(await this.log.prune())) this.pruneAt = performance.now() + PRUNE_EVERY_MS;
  }

  // A migration that recreates a table drops its triggers without a word.
  private async inspectNext(): Promise<void> {
    const { sources } = this.layout;
    const index = this.inspections++ % sources.length;
    this.inspectAt = performance.now() + INSPECT_EVERY_MS / sources.length;
    const lost = await findLostTriggers(this.connection, sources[index]!);
    const problems = lost.filter(({ isOptional }) => !isOptional).map(({ text }) => text);
    this.status.inspected([...this.problems.set(index, problems).values()].flat());
  }
}
