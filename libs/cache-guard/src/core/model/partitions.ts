import { OwnStorage } from '../../inputs/storages.js';
import { CacheGuardError } from '../../support/errors.js';
import { ownerText } from '../../support/owner.js';
import { unwatched } from '../../support/watch.js';
import { digest } from '../../values/digest.js';

const TAG_PREFIX = 'cache-guard:partition:';
const READABLE = /^[\w.:@-]{1,100}$/;

/** The tag that every entry of a partition has, so that the partition can be cleared as a tag is. */
export function partitionTag(partition: string): string {
  return TAG_PREFIX + (READABLE.test(partition) ? partition : `#${digest(partition)}`);
}

/** Whether {@link partitionTag} made this tag. */
export function isPartitionTag(tag: string): boolean {
  return tag.startsWith(TAG_PREFIX);
}

/** A partition that the user named, as text. `problem` begins the error for anything else. */
export function checkedPartition(given: unknown, problem: string): string {
  const partition = ownerText(given);
  if (partition !== undefined) return partition;
  const what = given === undefined || given === null || Number.isNaN(given) ? String(given) : `this ${typeof given}`;
  throw new CacheGuardError('INVALID_USAGE', `${problem} a string, a number, a BigInt or an ObjectId, not ${what}.`);
}

/** Knows the caller's partition: the one of `withPartition`, or else what the `partition` option returns. */
export class Partitions {
  // Made when first needed: before Node 24 it slows every promise. It then stays on, as a refresh may outlive the work.
  private chosen: OwnStorage<string> | undefined;

  constructor(private readonly option: (() => unknown) | undefined) {}

  /** Whether a caller without a partition may not use the cache. */
  get isRequired(): boolean {
    return this.option !== undefined;
  }

  current(): string | undefined {
    const chosen = this.chosen?.getStore();
    if (chosen !== undefined) return chosen;
    // The partition keeps entries apart by itself, so what the option reads is no input of the load around this call.
    const given = this.option && unwatched(this.option);
    if (given === undefined || given === null) return undefined;
    return ownerText(given) ?? checkedPartition(given, 'partition() must return undefined,');
  }

  run<T>(partition: string, work: () => T): T {
    return (this.chosen ??= new OwnStorage()).run(partition, work);
  }

  close(): void {
    this.chosen?.disable();
  }
}
