import type { Connection } from '../connection/connection.js';
import type { Router, Shard } from '../connection/router.js';
import { script, type Script } from '../connection/script.js';
import type { Keyspace } from '../keyspace.js';
import type { Bus } from './bus.js';
import type { Journal } from './journal.js';
import type { Outbox } from './outbox.js';

/** The run of a server that does not name it. */
const NO_RUN = '-';
/** A shard with a single slot needs 16,384 tries on average. */
const MOST_TRIES = 200_000;
const CHECKPOINT = /^1 ([\w-]+) (\d{1,16}) (\d{1,16}) \S+$/;

// A checkpoint is "1", a run of the server, the mark, the mark that the run began with, and the last change that the
// mark covers. Marks follow the clock, so that they still rise after an eviction.
const WRITE: Script = script(
  'Checkpoint',
  `local thisRun, lastChange, least = ARGV[1], ARGV[2], tonumber(ARGV[3])
force(KEYS[1])
local run, mark, first, covered = string.match(try('GET', KEYS[1]) or '', '^1 ([%w_-]+) (%d+) (%d+) (%S+)$')
if not run or #mark > 16 or #first > 16 then run, mark, covered = nil, whole(math.max(micros(), least)), lastChange end
if not run or (run ~= thisRun and thisRun ~= '${NO_RUN}') then run, first = thisRun, mark end
if covered ~= lastChange or tonumber(mark) < least then mark = whole(math.max(mark + 1, least + 1, micros())) end
redis.call('SET', KEYS[1], table.concat({ '1', run, mark, first, lastChange }, ' '))
return mark`,
);

/** What this instance knows of one shard's checkpoint. */
interface Known {
  run: string;
  /** A primary with this mark has every change that the journal no longer holds. */
  needed: number;
  /** Later marks, each with the journal's time of the first change that it covers. */
  readonly recent: { readonly mark: number; readonly since: number }[];
  /** The last change that the newest mark covers, and the last time at which there was no later one. */
  lastChange: string;
  quietAt: number;
}

/** A primary may lack changes that nobody can send it again. */
export interface Rollback {
  /** The mark that it is back at. */
  readonly mark: number;
  /** `false`: this instance was not there before, and one that was may know that nothing is lost. */
  readonly isWitnessed: boolean;
}

/**
 * Notices a primary that has gone further back in time than the journal reaches, as with an old snapshot.
 *
 * Each shard holds a mark, which is raised after every change. An instance remembers the mark that covers what it has
 * forgotten, and compares a new primary's with that. Once the primary lacks nothing, the checkpoint gets the name of
 * its run. So an instance that starts later can tell a snapshot which nobody has checked.
 */
export class Checkpoints {
  /** By key, since a shard's next primary has another address. */
  private readonly known = new Map<string, Known>();
  private readonly writing = new Map<string, Promise<void>>();

  constructor(
    private readonly keys: Keyspace,
    private readonly router: Router,
    private readonly bus: Bus,
    private readonly journal: Journal,
    private readonly outbox: Outbox,
  ) {}

  /** Judges a primary that this instance has not used before. */
  async findRollback(shard: Shard, connection: Connection): Promise<Rollback | undefined> {
    const key = this.keyOf(shard);
    if (key === undefined) return undefined;
    const [text] = await connection.send<(string | null)[]>('mget', [key]);
    const [, run, mark, first] = CHECKPOINT.exec(text ?? '') ?? [];
    const known = this.known.get(key);
    const isFromSnapshot = connection.history?.isFromSnapshot ?? false;
    // Otherwise it was evicted or never written, or the server is empty.
    if (run === undefined) return known && isFromSnapshot ? { mark: 0, isWitnessed: true } : undefined;
    const isChecked = run === runOf(connection);
    if (!known) return isFromSnapshot && !isChecked ? { mark: Number(mark), isWitnessed: false } : undefined;
    // Whoever checked it first may have known less, and has raised the mark since.
    const begunWith = Number(isChecked && run !== known.run ? first : mark);
    return begunWith < known.needed ? { mark: begunWith, isWitnessed: true } : undefined;
  }

  /** Names each new run once it lacks nothing. With `raisesMarks`, it also covers the latest changes. Never rejects. */
  async update(raisesMarks: boolean): Promise<void> {
    await Promise.all(this.router.shards.map((shard) => this.updateShard(shard, raisesMarks)));
  }

  private async updateShard(shard: Shard, raisesMarks: boolean): Promise<void> {
    const { bus, journal, writing } = this;
    const key = shard.ready && this.keyOf(shard);
    if (key === undefined) return;
    while (writing.has(key)) await writing.get(key);
    const connection = shard.ready;
    if (!connection || bus.lastChange === '') return;
    const known = this.known.get(key);
    const hasChanges = known?.lastChange !== bus.lastChange;
    if (known?.run !== runOf(connection) ? this.outbox.isClearFor(shard) : hasChanges && raisesMarks) {
      // If this fails, the next update tries again.
      const written = this.write(key, connection, known).catch(() => undefined);
      writing.set(key, written);
      await written;
      writing.delete(key);
    }
    if (!known) return;
    if (known.lastChange === bus.lastChange) known.quietAt = journal.time;
    while (known.recent[0] && journal.isOld(known.recent[0].since)) known.needed = known.recent.shift()!.mark;
  }

  private async write(key: string, connection: Connection, known: Known | undefined): Promise<void> {
    const state = { run: runOf(connection), lastChange: this.bus.lastChange, quietAt: this.journal.time };
    const highest = known?.recent.at(-1)?.mark ?? known?.needed ?? 0;
    const mark = Number(await connection.run(WRITE, { keys: [key], args: [state.run, state.lastChange, highest] }));
    if (!known) return void this.known.set(key, { ...state, needed: mark, recent: [] });
    known.recent.push({ mark, since: known.quietAt });
    Object.assign(known, state);
  }

  private keyOf(shard: Shard): string | undefined {
    const prefix = shardPrefix(this.keys, this.router, shard);
    return prefix && `${prefix}:checkpoint`;
  }
}

/** The start of the keys that live on this shard: its checkpoint and its watermarks. */
export function shardPrefix(keys: Keyspace, router: Router, shard: Shard): string | undefined {
  // Behind one address, such a key would vouch for shards that it is not on.
  if (router.isSharded && !shard.address) return undefined;
  for (let number = 0; number < MOST_TRIES; number++) {
    if (router.shardOf(keys.shard(number)) === shard) return keys.shard(number);
  }
  return undefined;
}

function runOf({ history }: Connection): string {
  return history?.runId ?? NO_RUN;
}
