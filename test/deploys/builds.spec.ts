import { mkdtemp, rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect } from '@jest/globals';
import { build } from 'esbuild';
import { Child } from '../../tools/child.js';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { startSingle } from '../support/topologies.js';
import type { Methods } from './app-main.js';

const scenario = withSharedRedis(startSingle, { concurrent: false });
const PROGRAM = pathToFileURL(resolve('build/test/deploys/app-main.js'));

/** Bundles a release in a folder of its own, runs it in a new process, and asks each of the providers once. */
async function run(
  fleet: Fleet,
  source: string,
  tokens: string[],
  { minify = false, isTraced = false, version = undefined as number | undefined } = {},
) {
  // Inside the project, so that the bundle finds the packages.
  const folder = await mkdtemp(resolve('build', 'bundle-'));
  fleet.atEnd(() => rm(folder, { recursive: true }));
  const outfile = join(folder, 'main.mjs');
  const contents = `import { Inject, Injectable } from '@nestjs/common'; import { Cacheable } from 'nestjs-cache-guard'; ${source}`;
  const tsconfigRaw = { compilerOptions: { experimentalDecorators: true } };
  await build({
    stdin: { contents, loader: 'ts', resolveDir: folder },
    bundle: true,
    packages: 'external',
    format: 'esm',
    minify,
    tsconfigRaw,
    outfile,
  });

  const child = new Child<Methods>(PROGRAM);
  fleet.atEnd(() => child.stop());
  const options = { namespace: fleet.namespace, redis: fleet.topology.address as string, redisTimeout: '5s', version };
  await child.call('start', pathToFileURL(outfile).href, options, isTraced);
  const results = [];
  for (const token of tokens) results.push(await child.call('find', token));
  await child.call('close');
  return results;
}

scenario(
  'a changed method is loaded anew, and an unchanged one is not, in another folder and under a tracer',
  async (fleet) => {
    const release = (fields: string) => `
    @Injectable() class Mapper { map() { return { ${fields} } } }
    @Injectable() class Users { @Inject(Mapper) mapper; @Cacheable() async find() { return this.mapper.map() } }
    @Injectable() class Clock { now() { return process.pid } }
    @Injectable() class Products { @Inject(Clock) clock; @Cacheable() async find() { return { by: this.clock.now() } } }
    export const classes = { Mapper, Users, Clock, Products };`;
    const [, product] = await run(fleet, release(`hash: 'secret'`), ['Users', 'Products']);
    const after = await run(fleet, release('roles: []'), ['Users', 'Products'], { isTraced: true });
    expect(after).toEqual([{ roles: [], className: 'Users' }, product]);
  },
);

for (const version of [undefined, 1]) {
  scenario(
    `a minified class never gets the entries of the one that had its name (version: ${version})`,
    async (fleet) => {
      // The classes differ only in a variable, whose name is handed out anew as well.
      const release = (names: string[]) => `
      ${names.map((name) => `const ${name}Row = { is: '${name}', by: process.pid }; @Injectable() class ${name} { @Cacheable() async find(id) { return ${name}Row } }`).join('\n')}
      export const classes = { ${names} };`;
      const settings = { minify: true, version };
      const [first, later] = [
        ['User', 'Product'],
        ['Order', 'User', 'Product'],
      ];
      const before = await run(fleet, release(first), first, settings);
      expect(await run(fleet, release(first), first, settings)).toEqual(before);
      const after = await run(fleet, release(later), later, settings);
      expect(
        after.some((now) => before.some(({ className, is }) => className === now.className && is !== now.is)),
      ).toBe(true);
      expect(after.map(({ is }) => is)).toEqual(later);
    },
  );
}
