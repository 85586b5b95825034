import { readFileSync } from 'node:fs';
import { describe, expect, it } from '@jest/globals';
import { runBin } from './bin.js';

// Each of these is refused before any connection is made.
const URL = 'redis://:hunter2@127.0.0.1:1';
const TARGET = ['--redis', URL, '--namespace', 'shop'];

describe('the command line', () => {
  it('has help that names every command, and the version', async () => {
    const help = await runBin(['--help']);
    expect(help).toMatchObject({ code: 0, stderr: '' });
    for (const name of ['status', 'keys', 'inspect', 'delete', 'invalidate-tag', 'clear', 'watch']) {
      expect(help.stdout).toMatch(new RegExp(`^  ${name} `, 'm'));
    }
    expect((await runBin(['--version'])).stdout).toBe(`${JSON.parse(readFileSync('package.json', 'utf8')).version}\n`);
  });

  it('loads neither Nest nor rxjs', async () => {
    const hook = `export const resolve = (name, context, next) =>
      /^(@nestjs|rxjs|reflect-metadata)/.test(name) ? Promise.reject(new Error(name)) : next(name, context)`;
    const url = (source: string) => `data:text/javascript,${encodeURIComponent(source)}`;
    const register = `import { register } from 'node:module'; register(${JSON.stringify(url(hook))})`;
    expect(await runBin(['--help'], { NODE_OPTIONS: `--import=${url(register)}` })).toMatchObject({
      code: 0,
      stderr: '',
    });
  });

  it.concurrent.each([
    ['Give a command', TARGET],
    ['There is no command "stat"', ['stat', ...TARGET]],
    ...[URL, 'redis://127.0.0.1:1?password=a "hunter2', 'valkey://:hunter2@127.0.0.1:1', ':hunter2@127.0.0.1:1'].map(
      (url): [string, string[]] => ['Give a command first', [url, 'status']],
    ),
    ["Unknown option '--rdis'", ['status', `--rdis=${URL}`]],
    ['argument missing', ['status', '--namespace']],
    ['--namespace NAME', ['status', '--redis', URL]],
    ['REDIS_URL', ['status', '--namespace', 'shop']],
    ['"cache-guard delete KEY..."', ['delete', ...TARGET]],
    ['"cache-guard clear --yes"', ['clear', 'product:1', '--yes', ...TARGET]],
    ['"cache-guard keys [PREFIX]"', ['keys', '--value', ...TARGET]],
    ['Add --yes', ['clear', ...TARGET]],
    ['--timeout must be', ['status', '--timeout', 'soon', ...TARGET]],
    ['not both', ['status', '--cluster', '--sentinel', 'cache', ...TARGET]],
    ['needs --cluster or --sentinel', ['status', '--redis', URL, ...TARGET]],
    ['only database 0', ['status', '--cluster', '--redis', `${URL}/2`, '--namespace', 'shop']],
    ...['127.0.0.1:1', 'redis://:hunter2/x@127.0.0.1:1', 'redis://:hunter2%@127.0.0.1:1', `${URL}/two`, `${URL}#x`].map(
      (url): [string, string[]] => ['The Redis URL must', ['status', '--redis', url, '--namespace', 'shop']],
    ),
  ])('says %s', async (message, args) => {
    const { stdout, stderr, code } = await runBin(args);
    expect({ stdout, code }).toEqual({ stdout: '', code: 2 });
    expect(stderr).toContain(message);
    expect(stderr).not.toContain('hunter2');
  });
});
