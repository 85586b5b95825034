import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect } from '@jest/globals';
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

/** The options that name a Redis. `login` stands before each host, with its `@`. */
export function redisFlags(address: RedisAddress, login = ''): string[] {
  const urls = (servers: { host?: string; port?: number }[]) =>
    servers.flatMap(({ host, port }) => ['--redis', `redis://${login}${host}:${port}`]);
  if (typeof address === 'string') return ['--redis', address.replace('//', `//${login}`)];
  if ('nodes' in address) return ['--cluster', ...urls(address.nodes)];
  return ['--sentinel', address.name!, ...urls(address.sentinels!)];
}

/** The command, pointed at a fleet. Later options override the fleet's. */
export class Cli {
  constructor(
    private readonly fleet: Fleet,
    private readonly flags = redisFlags(fleet.topology.address),
    private readonly env: Record<string, string> = {},
  ) {}

  /** The timeout is long, so that a busy machine is not taken for an outage. */
  start(...args: string[]): Run {
    const run = startBin([...this.flags, '--namespace', this.fleet.namespace, '--timeout', '20s', ...args], this.env);
    this.fleet.atEnd(() => (run.child.kill(), run.ended));
    return run;
  }

  run(...args: string[]): Promise<Outcome> {
    return this.start(...args).ended;
  }

  /** What it prints. It must succeed without a word on stderr. */
  async text(...args: string[]): Promise<string> {
    const { stdout, ...rest } = await this.run(...args);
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
}
