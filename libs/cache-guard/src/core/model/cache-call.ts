import type { ValueCodec } from '../../values/codec.js';
import { holdArgument } from '../../values/hold.js';
import type { Policy } from '../policy/policy.js';
import type { BatchLoader, Loader } from './loader.js';

/** The arguments of a call through the service. */
export const NO_ARGS: readonly unknown[] = [];

/** One call to the cache, for one key or for a batch: its policy, its loader and its arguments. */
export class CacheCall {
  private held: (() => unknown)[] | undefined;

  /** `get` has neither loader. */
  constructor(
    readonly policy: Policy,
    readonly loader: Loader | undefined,
    readonly batchLoader: BatchLoader | undefined,
    private readonly given: readonly unknown[],
  ) {}

  /** The arguments as they were when the call was made. */
  get args(): readonly unknown[] {
    return this.held?.map((argument) => argument()) ?? this.given;
  }

  /** Copies the arguments before the loader is put off. By then the caller may have changed them, but not the key. */
  holdArguments(codec: ValueCodec): void {
    if (this.held || !this.given.some((argument) => typeof argument === 'object')) return;
    this.held = this.given.map((argument) => holdArgument(argument, codec));
  }
}
