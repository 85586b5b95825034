import { Command } from 'ioredis';

/** An argument of a command. */
export type Argument = string | number | Buffer;

const AS_TEXT = { replyEncoding: 'utf8' } as const;

/** A command that shows only its first arguments. Tracing libraries record `args`, and the rest may be cached values. */
export class DiscreetCommand extends Command {
  private readonly sent: Command['args'];

  constructor(name: string, args: Argument[], shown: number) {
    super(name, args, AS_TEXT);
    this.sent = this.args;
    if (shown < args.length) this.args = this.sent.slice(0, shown);
  }

  override toWritable(socket: object): string | Buffer {
    const shown = this.args;
    this.args = this.sent;
    const bytes = super.toWritable(socket);
    this.args = shown;
    return bytes;
  }
}
