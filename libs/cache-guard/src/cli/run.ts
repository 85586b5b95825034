import { createRequire } from 'node:module';
import { Incomplete } from '../redis/inspection.js';
import { messageOf } from '../support/errors.js';
import { MOST_ITEMS } from '../support/rules.js';
import { parseCommandLine, type Flags, EXIT, Failure, usageError, HELP, targetOf } from './command-line.js';
import { type Invocation, NamespaceClient } from './namespace-client.js';
import { inspect, keys } from './inspect.js';
import { clear, deleteKeys, invalidateTags } from './invalidate.js';
import { status } from './status.js';
import { watch } from './watch.js';
import { type Terminal, json } from './terminal.js';

/** One of the commands. */
interface Command {
  /** Its operands, as the help spells them. */
  readonly usage: string;
  readonly operands: readonly [least: number, most: number];
  /** The option that only it takes. */
  readonly flag?: 'value' | 'yes';
  run(invocation: Invocation): Promise<void>;
}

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
  let redis: NamespaceClient | undefined;
  try {
    const { flags, words } = parseCommandLine(args);
    if (flags.help || flags.version) {
      await terminal.print([flags.help ? HELP : version()]);
      return 0;
    }
    const [name, ...operands] = words;
    const command = commandFor(name, operands.length, flags);
    redis = new NamespaceClient(targetOf(flags, env));
    await redis.open();
    await command.run({ operands, flags, redis, terminal });
    return 0;
  } catch (error) {
    const problem = error instanceof Incomplete ? `The result is incomplete. ${error.message}.` : messageOf(error);
    terminal.tell(`cache-guard: ${problem}`);
    return error instanceof Failure ? error.exitCode : EXIT.failed;
  } finally {
    redis?.close();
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
