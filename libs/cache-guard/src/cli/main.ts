#!/usr/bin/env node
import { EXIT } from './command-line.js';
import { Terminal } from './terminal.js';
import { run } from './run.js';

const terminal = new Terminal(process.stdout, process.stderr);

process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  terminal.showProgress('');
  // A reader such as `head` has all that it wants.
  if (error.code === 'EPIPE') process.exit(0);
  terminal.tell(`cache-guard: The output cannot be written (${error.message}).`);
  process.exit(EXIT.failed);
});
// The exit code still says how it went.
process.stderr.on('error', () => undefined);

process.exitCode = await run(process.argv.slice(2), process.env, terminal);
