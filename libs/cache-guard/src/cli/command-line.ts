import { parseArgs } from 'node:util';
import { messageOf } from '../support/errors.js';
import { usageError } from './failure.js';

const OPTIONS = {
  redis: { type: 'string', multiple: true },
  namespace: { type: 'string' },
  'key-prefix': { type: 'string' },
  cluster: { type: 'boolean' },
  sentinel: { type: 'string' },
  timeout: { type: 'string' },
  json: { type: 'boolean' },
  value: { type: 'boolean' },
  yes: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
  version: { type: 'boolean' },
} as const;

/** The options that were given. */
export type Flags = ReturnType<typeof parseArgs<{ options: typeof OPTIONS }>>['values'];

/** Splits the arguments into options and the other words. */
export function parseCommandLine(args: string[]): { flags: Flags; words: string[] } {
  try {
    const { values, positionals } = parseArgs({ args, options: OPTIONS, allowPositionals: true });
    return { flags: values, words: positionals };
  } catch (error) {
    throw usageError(`${messageOf(error).split(/\.\s|\.$/)[0]}.`);
  }
}
