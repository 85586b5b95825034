/** A database that counts its queries and how many run at once, and holds them until it is opened. */
export class Source {
  queries = 0;
  running = 0;
  peak = 0;
  open!: () => void;
  private readonly gate = new Promise<void>((resolve) => (this.open = resolve));

  async query<T>(value: T): Promise<T> {
    this.queries++;
    this.peak = Math.max(this.peak, ++this.running);
    await this.gate;
    await new Promise(setImmediate);
    this.running--;
    return value;
  }
}

/** What a call gave: its value, or its error's code or else message. */
export function outcome(call: Promise<unknown>): Promise<unknown> {
  return call.catch((error) => error.code ?? error.message);
}

/** A loader that finds the database down. */
export function failing(): Promise<never> {
  return Promise.reject(new Error('down'));
}
