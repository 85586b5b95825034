import { createRequire } from 'node:module';
import { Incomplete } from '../redis/inspection.js';
import { messageOf } from '../support/errors.js';
import { MOST_ITEMS } from '../support/rules.js';
import { parseCommandLine, type Flags } from './command-line.js';
import type { Command } from './commands/command.js';
import { inspect } from './commands/inspect.js';
import { clear, deleteKeys, invalidateTags } from './commands/invalidate.js';
import { keys } from './commands/keys.js';
import { status } from './commands/status.js';
import { watch } from './commands/watch.js';
import { EXIT, Failure, usageError } from './failure.js';
import { HELP } from './help.js';
import type { Terminal } from './output/terminal.js';
import { json } from './output/text.js';
import { Session } from './redis/session.js';
import { targetOf } from './target.js';

const COMMANDS = new Map<string, Command>([
  ['status', { usage: 'status', operands: [0, 0], run: status }],
  ['keys', { usage: 'keys [PREFIX]', operands: [0, 1], run: keys }],
  ['inspect', { usage: 'inspect KEY [--value]', operands: [1, 1], flag: 'value', run: inspect }],
  ['delete', { usage: 'delete KEY...', operands: [1, Infinity], run: deleteKeys }],
  ['invalidate-tag', { usage: 'invalidate-tag TAG...', operands: [1, Infinity], run: invalidateTags }],
  ['clear', { usage: 'clear --yes', operands: [0, 0], flag: 'yes', run: clear }],
  ['watch', { usage: 'watch', operands: [0, 0], run: watch }],
]);

/** Runs one command line, and resolves to the exit code. */
export async function run(args: string[], env: NodeJS.ProcessEnv, terminal: Terminal): Promise<number> {
  try {
    const { flags, words } = parseCommandLine(args);
    if (flags.help) await terminal.print([HELP]);
    else if (flags.version) await terminal.print([version()]);
    else await runCommand(words, flags, env, terminal);
    return 0;
  } catch (error) {
    terminal.tell(
      `cache-guard: ${error instanceof Incomplete ? `The result is incomplete. ${error.message}.` : messageOf(error)}`,
    );
    return error instanceof Failure ? error.exitCode : EXIT.failed;
  }
}

async function runCommand(
  [name, ...operands]: string[],
  flags: Flags,
  env: NodeJS.ProcessEnv,
  terminal: Terminal,
): Promise<void> {
  const command = commandFor(name, operands.length, flags);
  const session = new Session(targetOf(flags, env));
  try {
    await session.open();
    await command.run({ operands, flags, session, terminal });
  } finally {
    session.close();
  }
}

function commandFor(name: string | undefined, operands: number, flags: Flags): Command {
  const command = COMMANDS.get(name ?? '');
  if (!command) {
    // Anything but a word may be a misplaced URL, with its password.
    const problem = /^[\w-]+$/.test(name ?? '')
      ? `There is no command ${json(name)}. Give one of`
      : 'Give a command first';
    throw usageError(`${problem}: ${[...COMMANDS.keys()].join(', ')}.`);
  }
  if (operands > MOST_ITEMS) throw usageError(`One command takes at most ${MOST_ITEMS} keys or tags.`);
  const [least, most] = command.operands;
  const hasOthersFlag = (['value', 'yes'] as const).some((flag) => flags[flag] && flag !== command.flag);
  if (operands < least || operands > most || hasOthersFlag)
    throw usageError(`The usage is "cache-guard ${command.usage}".`);
  if (command.flag === 'yes' && !flags.yes) {
    throw usageError('This invalidates every entry, and sends all reads to the database. Add --yes to do it.');
  }
  return command;
}

function version(): string {
  return (createRequire(import.meta.url)('nestjs-cache-guard/package.json') as { version: string }).version;
}
