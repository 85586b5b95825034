import { Command } from 'ioredis';

/** An argument of a command. */
export type Argument = string | number | Buffer;

/** A script's digest and the number of its keys, or the first keys of a read. */
const SHOWN = 2;
const NO_ARGUMENTS: Argument[] = [];
const AS_TEXT = { replyEncoding: 'utf8' } as const;

/** A command that shows only its first arguments. Tracing libraries record `args`, and the rest may be cached values. */
export class DiscreetCommand extends Command {
  private readonly sent: Command['args'];

  constructor(name: string, args: Argument[]) {
    // ioredis takes its time over each argument, and needs to see them only to learn of a Buffer.
    super(name, args.some(Buffer.isBuffer) ? args : NO_ARGUMENTS, AS_TEXT);
    this.sent = args.map((argument) => (typeof argument === 'number' ? String(argument) : argument));
    this.args = this.sent.slice(0, SHOWN);
  }

  /** Whether ioredis still turns a command into bytes in the way that this class relies on. */
  static sendsAllArguments(): boolean {
    if (typeof Command.prototype.toWritable !== 'function') return false;
    return `${new DiscreetCommand('mget', ['first', 'second', 'hidden']).toWritable({})}`.includes('hidden');
  }

  override toWritable(socket: object): string | Buffer {
    const shown = this.args;
    this.args = this.sent;
    const bytes = super.toWritable(socket);
    this.args = shown;
    return bytes;
  }
}
