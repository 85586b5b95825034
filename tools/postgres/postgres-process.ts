import { Child } from '../child.js';
import type { PostgresApi } from './postgres-main.js';

/** One way in to the database. Closing it is an outage for its clients alone. */
export interface PostgresListener {
  url: string;
  close(): Promise<void>;
  reopen(): Promise<unknown>;
}

/** An empty PGlite, held in memory. It blocks its event loop while it works, so it gets a process of its own. */
export class PostgresProcess {
  // Optimising PostgreSQL's WebAssembly would double the CPU time of starting it, and gains little on small queries.
  private readonly child = new Child<PostgresApi>(new URL('./postgres-main.js', import.meta.url), ['--liftoff-only']);

  /** Opens a free loopback port. */
  async listen(): Promise<PostgresListener> {
    const port = await this.child.call('listen');
    return {
      url: `postgres://postgres@127.0.0.1:${port}/postgres`,
      close: () => this.child.call('setOpen', port, false),
      reopen: () => this.child.call('setOpen', port, true),
    };
  }

  stop(): Promise<void> {
    return this.child.stop();
  }
}
