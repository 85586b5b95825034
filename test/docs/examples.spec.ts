import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { beforeAll, describe, expect, it } from '@jest/globals';
import { typeErrors } from '../support/type-errors.js';
import { examplesIn, PAGES } from './markdown.js';

const MISTAKE = `import { CacheGuardModule } from 'nestjs-cache-guard'; CacheGuardModule.forRoot({ namespace: 1 });`;

// As in a new Nest app, whose entities and DTOs declare fields without setting them.
const COMPILER_OPTIONS = { moduleDetection: 'force', strictPropertyInitialization: false, rootDir: '../..' };

/** Type-checks the files as modules of one program, and returns the compiler's errors. */
async function check(files: [name: string, source: string][]): Promise<string[]> {
  // Inside the repository, so that imports find its packages.
  mkdirSync('build', { recursive: true });
  const directory = mkdtempSync('build/examples-');
  try {
    const config = { extends: '../../tsconfig.json', compilerOptions: COMPILER_OPTIONS, include: ['*.ts'] };
    writeFileSync(join(directory, 'tsconfig.json'), JSON.stringify(config));
    for (const [name, source] of files) writeFileSync(join(directory, name), source);
    return await typeErrors(directory);
  } finally {
    rmSync(directory, { recursive: true });
  }
}

describe('examples in the docs', () => {
  const examples = PAGES.flatMap((page) =>
    examplesIn(page)
      // Prisma 8 needs a newer Node than this project, so `npm run compat` checks its example.
      .filter((source) => !source.includes('@prisma/orm-postgres'))
      .map((source, index): [string, string] => [`${basename(page)}.${index + 1}.ts`, source]),
  );
  // An example that begins with `// src/NAME.ts` is a file of an app, which the others may import.
  const appFiles = examples.flatMap(([, source]): [string, string][] => {
    const name = /^\n*\/\/ src\/([\w.-]+\.ts)\n/.exec(source)?.[1];
    return name ? [[name, source]] : [];
  });
  let errors: string[];
  const errorsIn = (file: string) => errors.filter((error) => error.startsWith(basename(file)));

  beforeAll(async () => void (errors = await check([...examples, ...appFiles, ['mistake.ts', MISTAKE]])), 180_000);

  it("are found, and checked against the library's real types", () => {
    expect(examples).not.toEqual([]);
    expect(errorsIn('mistake.ts')).toEqual([expect.stringContaining("'number' is not assignable to type 'string'")]);
  });

  it.each(PAGES)('compile in %s', (page) => {
    expect(errorsIn(page)).toEqual([]);
  });
});
