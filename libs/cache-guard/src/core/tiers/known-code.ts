import type { Code } from '../model/dependencies.js';

/** The digests of this instance's cached methods. An entry that names any other was made by another release. */
export class KnownCode {
  /** The entries of one method share one list, so that it costs them no memory. */
  private readonly lists = new Map<string, Code>();
  private hasStarted = false;

  /** Whether the app has started with no cached method. It then has no code of its own to hold an entry against. */
  get isEmpty(): boolean {
    return this.hasStarted && this.lists.size === 0;
  }

  /** Notes a method's digest, and returns the list for its entries. */
  add(digest: string): Code {
    if (!this.lists.has(digest)) this.lists.set(digest, [digest]);
    return this.lists.get(digest)!;
  }

  /** Says that the methods of every module have been added, except those that are loaded lazily. */
  start(): void {
    this.hasStarted = true;
  }

  /** Whether this instance may use an entry that was made by this code. */
  accepts(code: Code | undefined): boolean {
    return code === undefined || this.isEmpty || code.every((digest) => this.lists.has(digest));
  }

  /** An equal list, which is shared if it is that of one method. */
  intern(code: Code): Code {
    return (code.length === 1 && this.lists.get(code[0]!)) || code;
  }
}
