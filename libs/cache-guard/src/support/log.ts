const MOST_TOPICS = 1000;

/** Where messages go; Nest's `Logger` is one. */
interface LogSink {
  log(message: string): void;
  warn(message: string): void;
  debug?(message: string): void;
}

/** The cache's log. Callers keep cached values and credentials out of it, and keys out of all but `debug`. */
export class Log {
  private readonly topics = new Set<string>();

  constructor(private readonly sink: LogSink) {}

  info(message: string): void {
    this.sink.log(message);
  }

  warn(message: string): void {
    this.sink.warn(message);
  }

  debug(message: string): void {
    this.sink.debug?.(message);
  }

  /** Informs the first time that `topic` comes up. */
  infoOnce(topic: string, message: string): void {
    if (this.isNew(topic)) this.info(message);
  }

  /** Warns the first time that `topic` comes up, for faults that would otherwise repeat with every call. */
  warnOnce(topic: string, message: string): void {
    if (this.isNew(topic)) this.warn(message);
  }

  private isNew(topic: string): boolean {
    if (this.topics.has(topic) || this.topics.size >= MOST_TOPICS) return false;
    this.topics.add(topic);
    return true;
  }
}
