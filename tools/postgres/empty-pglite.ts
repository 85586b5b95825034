import { existsSync } from 'node:fs';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { PGlite } from '@electric-sql/pglite';
import { cacheFolder } from '../servers/unpack.js';

/** Opens an empty PGlite. Making its files is most of a start, so the first one leaves a copy for the others. */
export async function openEmptyPGlite(): Promise<PGlite> {
  const manifest = new URL('../package.json', import.meta.resolve('@electric-sql/pglite'));
  const { version } = JSON.parse(await readFile(manifest, 'utf8')) as { version: string };
  const copy = cacheFolder(`pglite-${version}.tar`);
  if (existsSync(copy)) return PGlite.create({ loadDataDir: new Blob([await readFile(copy)]) });

  const database = await PGlite.create();
  const draft = `${copy}.${process.pid}`;
  await mkdir(dirname(copy), { recursive: true });
  await writeFile(draft, Buffer.from(await (await database.dumpDataDir('none')).arrayBuffer()));
  await rename(draft, copy);
  return database;
}
