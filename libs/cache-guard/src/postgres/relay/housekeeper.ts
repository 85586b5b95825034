import type { Installation } from '../schema/installation.js';
import { BEGINNING, ChangeLog, type Position } from './change-log.js';
import type { LegacyLog } from './legacy-log.js';
import type { Relay } from './relay.js';

const INSPECT_EVERY_MS = 1000;
/** Records stay at least this long, for the instances that have not read them yet. */
const PRUNE_EVERY_MS = 5000;
const NOTE_RUNNING_EVERY_MS = 3_600_000;

/** The chores between rounds: following the schema, noting how far the relay has come, and removing old records. */
export class Housekeeper {
  private inspectAt = performance.now() + INSPECT_EVERY_MS;
  private pruneAt = 0;
  private noteRunningAt = 0;
  /** How far the relay had come at the last pruning. */
  private prunable: Position = BEGINNING;

  constructor(
    private readonly relay: Relay,
    private readonly installation: Installation,
    private readonly legacy: LegacyLog,
  ) {}

  /** Does what is due. */
  async run(): Promise<void> {
    const { feed } = this.relay;
    if (performance.now() >= this.pruneAt) await this.prune();
    if (!(feed instanceof ChangeLog)) return;
    if (performance.now() >= this.noteRunningAt) {
      await feed.noteRunning();
      this.noteRunningAt = performance.now() + NOTE_RUNNING_EVERY_MS;
    }
    if (performance.now() >= this.inspectAt) {
      this.inspectAt = performance.now() + INSPECT_EVERY_MS;
      await this.installation.inspect();
      await this.installation.repair();
    }
  }

  private async prune(): Promise<void> {
    const { relay, installation, legacy, prunable } = this;
    await relay.checkpoint();
    if (prunable !== BEGINNING) {
      if (await relay.feed.prune(prunable)) return;
      if (relay.feed !== legacy && installation.hasLegacy && (await legacy.prune(prunable, installation.sources)))
        return;
    }
    this.prunable = relay.done;
    this.pruneAt = performance.now() + PRUNE_EVERY_MS;
  }
}
