import type { Flags } from '../command-line.js';
import type { Terminal } from '../output/terminal.js';
import type { Session } from '../redis/session.js';

/** What a command is run with. The session is open, and its namespace exists. */
export interface Invocation {
  readonly operands: readonly string[];
  readonly flags: Flags;
  readonly session: Session;
  readonly terminal: Terminal;
}

/** One of the commands. */
export interface Command {
  /** Its operands, as the help spells them. */
  readonly usage: string;
  readonly operands: readonly [least: number, most: number];
  /** The option that only it takes. */
  readonly flag?: 'value' | 'yes';
  run(invocation: Invocation): Promise<void>;
}
