import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { Writable } from 'node:stream';
import { expect } from '@jest/globals';
import { Terminal } from '../../libs/cache-guard/src/cli/terminal.js';
import { run as runCommand } from '../../libs/cache-guard/src/cli/run.js';
import type { Fleet } from '../support/fleet.js';
import type { RedisAddress } from '../support/redis-address.js';
import { until } from '../support/until.js';

/** The compiled command. */
export const BIN: string = JSON.parse(readFileSync('package.json', 'utf8')).bin['cache-guard'];

/** What a run has printed so far, and its exit code once it has ended. */
export interface Outcome {
  stdout: string;
  stderr: string;
  code: number | null;
}

/** A run of the command. */
export interface Run {
  child: ChildProcessWithoutNullStreams;
  outcome: Outcome;
  ended: Promise<Outcome>;
}

/** Starts the command with no environment but `env`, so that it never finds a Redis of the machine's. */
export function startBin(args: string[], env: Record<string, string> = {}): Run {
  const child = spawn(process.execPath, [BIN, ...args], { env });
  const outcome: Outcome = { stdout: '', stderr: '', code: null };
  for (const name of ['stdout', 'stderr'] as const)
    child[name].setEncoding('utf8').on('data', (text) => (outcome[name] += text));
  const ended = new Promise<Outcome>((resolve) =>
    child.once('close', (code) => resolve(Object.assign(outcome, { code }))),
  );
  return { child, outcome, ended };
}

/** Runs the command to its end. */
export function runBin(args: string[], env?: Record<string, string>): Promise<Outcome> {
  return startBin(args, env).ended;
}

/** Runs the command in this process, which costs a small part of starting one. */
async function runHere(args: string[], env: Record<string, string>): Promise<Outcome> {
  const printed = { stdout: '', stderr: '' };
  const stream = (name: keyof typeof printed) =>
    new Writable({ write: (chunk, _encoding, done) => ((printed[name] += chunk), done()) });
  const code = await runCommand(args, env, new Terminal(stream('stdout'), stream('stderr')));
  return { ...printed, code };
}

/** The options that name a Redis. `login` stands before each host, with its `@`. */
export function redisFlags(address: RedisAddress, login = ''): string[] {
  const urls = (servers: { host?: string; port?: number }[]) =>
    servers.flatMap(({ host, port }) => ['--redis', `redis://${login}${host}:${port}`]);
  if (typeof address === 'string') return ['--redis', address.replace('//', `//${login}`)];
  if ('nodes' in address) return ['--cluster', ...urls(address.nodes)];
  return ['--sentinel', address.name!, ...urls(address.sentinels!)];
}

/** The command, pointed at a fleet. Later options override the fleet's. `start`, `run` and `watch` use a process. */
export class Cli {
  constructor(
    private readonly fleet: Fleet,
    private readonly flags = redisFlags(fleet.topology.address),
    private readonly env: Record<string, string> = {},
  ) {}

  start(...args: string[]): Run {
    const run = startBin(this.commandLine(args), this.env);
    this.fleet.atEnd(() => (run.child.kill(), run.ended));
    return run;
  }

  run(...args: string[]): Promise<Outcome> {
    return this.start(...args).ended;
  }

  /** What it prints. It must succeed without a word on stderr. */
  async text(...args: string[]): Promise<string> {
    // Node reads its own variables only when it starts.
    const needsProcess = Object.keys(this.env).some((name) => name.startsWith('NODE_'));
    const { stdout, ...rest } = await (needsProcess ? this.run(...args) : runHere(this.commandLine(args), this.env));
    expect(rest).toEqual({ stderr: '', code: 0 });
    return stdout;
  }

  async json(...args: string[]): Promise<any> {
    return JSON.parse(await this.text('--json', ...args));
  }

  async keys(...args: string[]): Promise<string[]> {
    return (await this.json('keys', ...args)).sort();
  }

  /** Resolves when `watch` listens. */
  async watch(...args: string[]): Promise<Run> {
    const run = this.start('watch', ...args);
    await until(() => run.outcome.stderr.includes('Watching'), 60_000);
    return run;
  }

  /** The timeout is long, so that a busy machine is not taken for an outage. */
  private commandLine(args: string[]): string[] {
    return [...this.flags, '--namespace', this.fleet.namespace, '--timeout', '20s', ...args];
  }
}
