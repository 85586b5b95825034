import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';

const ENTRY = resolve('build/test/deploys/bundled-main.js');
/** The optional packages of Nest, pg and Knex that the shop does without. */
const UNUSED =
  `@nestjs/microservices @nestjs/websockets @fastify/static @fastify/view @fastify/multipart class-validator
  pg-native pg-query-stream better-sqlite3 sqlite3 mysql mysql2 mariadb oracledb tedious`.split(/\s+/);

/** Each bundles the shop with its dependencies into a folder, and gives the file to run. */
export const BUNDLERS = {
  async webpack(folder: string): Promise<string> {
    const config = {
      entry: ENTRY,
      target: 'node',
      mode: 'production',
      // Or it would take the library's source for the package.
      resolve: { tsconfig: false },
      // Names are esbuild's to mangle here, as it does that in a fraction of the time.
      optimization: { minimize: false },
      output: { path: folder, filename: 'main.cjs', chunkFilename: '[id].cjs' },
    };
    // In a process of its own, since it is several times slower inside jest.
    const script = `
      const webpack = require(${JSON.stringify(resolve('node_modules/webpack'))});
      const ignored = new webpack.IgnorePlugin({ resourceRegExp: ${new RegExp(`^(${UNUSED.join('|')})(/|$)`)} });
      webpack({ ...${JSON.stringify(config)}, plugins: [ignored] }, (error, stats) => {
        if (error || stats.hasErrors()) throw error ?? new Error(stats.toString('errors-only'));
      });`;
    await writeFile(join(folder, 'build.cjs'), script);
    await promisify(execFile)(process.execPath, [join(folder, 'build.cjs')]);
    return join(folder, 'main.cjs');
  },

  async esbuild(folder: string): Promise<string> {
    const outfile = join(folder, 'main.mjs');
    const js = `import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);`;
    const settings = { bundle: true, minify: true, platform: 'node', format: 'esm', logLevel: 'error' } as const;
    await build({ ...settings, entryPoints: [ENTRY], outfile, external: UNUSED, banner: { js }, tsconfigRaw: {} });
    return outfile;
  },
};
