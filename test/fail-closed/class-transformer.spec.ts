import { execFile } from 'node:child_process';
import { cp, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { build } from 'esbuild';

let folder: string;
beforeEach(async () => {
  folder = await mkdtemp(resolve('build', 'transformer-'));
  await cp('node_modules/class-transformer', join(folder, 'node_modules/class-transformer'), { recursive: true });
});
afterEach(() => rm(folder, { recursive: true }));

/** Runs a program that hides one field of a class, and prints the stored text of an instance, or why there is none. */
async function stored(hidden: string, bundled?: (code: string) => string): Promise<string> {
  const outfile = join(folder, 'main.mjs');
  const contents = `
    import 'reflect-metadata';
    import { Exclude, instanceToPlain } from 'class-transformer';
    import { ValueCodec } from ${JSON.stringify(resolve('dist/esm/values/codec.js'))};
    class User { email = ''; hash = '' }
    Exclude()(User.prototype, '${hidden}');
    instanceToPlain(new User());
    try { console.log(new ValueCodec([]).capture(new User()).text) } catch (error) { console.log(error.message) }`;
  await build({ stdin: { contents, resolveDir: folder }, bundle: !!bundled, platform: 'node', format: 'esm', outfile });
  if (bundled) await edit(outfile, bundled);
  return (await promisify(execFile)(process.execPath, [outfile])).stdout;
}

async function edit(file: string, change: (code: string) => string): Promise<void> {
  const code = await readFile(file, 'utf8');
  expect(change(code)).not.toBe(code);
  await writeFile(file, change(code));
}

it('sees a changed rule', async () => {
  const [before, after] = [await stored('email'), await stored('hash')];
  expect([before, after]).toEqual([expect.stringContaining('~class'), expect.stringContaining('~class')]);
  expect(after).not.toBe(before);
});

it.each([
  ['a table', 'MetadataStorage.js', '_excludeMetadatas', 'moved'],
  ['a field of a rule', 'decorators/transform.decorator.js', ' transformFn,', ' moved: transformFn,'],
])('caches no instance if %s has moved, and says why', async (_, file, from, to) => {
  await edit(join(folder, 'node_modules/class-transformer/cjs', file), (code) => code.replaceAll(from, to));
  expect(await stored('hash')).toContain('cannot be read in this version of class-transformer');
});

it('takes any change to a bundle that holds the package for a changed rule', async () => {
  // As webpack leaves it.
  const bundled = (code: string) => code.replace('createRequire(process.execPath)', 'undefined');
  const [before, same, after] = [
    await stored('email', bundled),
    await stored('email', bundled),
    await stored('hash', bundled),
  ];
  expect([before, same]).toEqual([expect.stringContaining('~class'), before]);
  expect(after).not.toBe(before);
});
