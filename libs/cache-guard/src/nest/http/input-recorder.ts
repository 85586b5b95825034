import type { ValueCodec } from '../../values/codec.js';
import { argumentsKey } from '../../values/keys.js';
import { RequestWatch, unwatched } from '../internals/request-watch.js';
import type { HttpRequest } from './messages.js';
import type { PrivateScope } from './private-scope.js';
import { inputText, type Inputs } from './request-inputs.js';

/** During one load under a private scope, records what the handler reads from its request beyond the variant. */
export class InputRecorder {
  /** Each input with the value that it had when it was first read. */
  readonly inputs: Inputs = new Map();
  private caller: string | undefined;

  constructor(
    private readonly request: HttpRequest,
    private readonly scope: PrivateScope,
    private readonly codec: ValueCodec,
    /** How often Nest itself will read the query, for parameters that the variant has. */
    private queryReads: number,
  ) {}

  /** Runs the handler. */
  async record(run: () => unknown): Promise<unknown> {
    this.caller = unwatched(() => this.scope.callerOf(this.request));
    const watch = RequestWatch.join(this.request, this.onRead);
    try {
      const result = await run();
      if (watch.hasLentObjects) this.readThrough(result);
      return result;
    } catch (error) {
      if (watch.hasLentObjects) this.readThrough(error);
      if (!watch.hasLentObjects || (error as Error | undefined)?.name !== 'DataCloneError') throw error;
    } finally {
      watch.leave(this.onRead);
    }
    // `structuredClone` refuses the watch's proxies. A read may be repeated, but unwatched its result cannot be stored.
    this.caller = undefined;
    return run();
  }

  /** Whether the scope lets the result be stored. Ask once, after `record`. */
  admits(): boolean {
    return unwatched(() => this.scope.admits(this.request, this.caller, this.inputs));
  }

  private readonly onRead = (input: string): void => {
    if (this.inputs.has(input) || this.scope.covers(input)) return;
    if (input === 'query' && this.queryReads-- > 0) return;
    this.inputs.set(input, inputText(this.request, input, this.codec));
  };

  /** A result such as `{ headers: request.headers }` reads the request only when it is serialised. */
  private readThrough(result: unknown): void {
    try {
      argumentsKey([result], this.codec);
    } catch {
      // Then it cannot be stored either.
    }
  }
}
