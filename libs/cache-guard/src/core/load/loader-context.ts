import { InputRecorder } from '../../inputs/inputs.js';
import type { LoadContext } from '../model/request.js';

/** The context of one load, and what its loader said through it. */
export class LoaderContext implements LoadContext {
  notes: unknown;
  isPrivate = false;
  /** Set once the loader has used `recorder`, as most never do. */
  recorded: InputRecorder | undefined;
  private hasTakenSignal = false;
  // An AbortController costs more than the rest of a load's bookkeeping, and most loaders never look at the signal.
  private controller: AbortController | undefined;

  constructor(readonly background: boolean) {}

  /** Whether the loader may have cut its work short, so that what it returned could be incomplete. */
  get wasInterrupted(): boolean {
    return this.hasTakenSignal && this.controller!.signal.aborted;
  }

  get recorder(): InputRecorder {
    return (this.recorded ??= new InputRecorder());
  }

  get signal(): AbortSignal {
    this.hasTakenSignal = true;
    return this.watchSignal();
  }

  /** The signal, for those who only observe the load. */
  watchSignal(): AbortSignal {
    return (this.controller ??= new AbortController()).signal;
  }

  annotate(notes: unknown): void {
    this.notes = notes;
  }

  keepPrivate(): void {
    this.isPrivate = true;
  }

  abort(reason: Error): void {
    (this.controller ??= new AbortController()).abort(reason);
  }
}
