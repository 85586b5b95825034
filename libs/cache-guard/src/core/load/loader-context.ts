import type { LoadContext } from '../model/loader.js';

/** The context of one load, and what its loader said through it. */
export class LoaderContext implements LoadContext {
  notes: unknown;
  isPrivate = false;
  // An AbortController costs more than the rest of a load's bookkeeping, and most loaders never look at the signal.
  private controller: AbortController | undefined;

  constructor(readonly background: boolean) {}

  get signal(): AbortSignal {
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
