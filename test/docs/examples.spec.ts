import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { beforeAll, describe, expect, it } from '@jest/globals';
import { typeErrors } from '../support/type-errors.js';
import { appFilesIn, examplesIn, PAGES, wordsInCodeOf } from './markdown.js';

const MISTAKE = `import { CacheGuardModule } from 'nestjs-cache-guard'; CacheGuardModule.forRoot({ namespace: 1 });`;

// As in a new Nest app, whose entities and DTOs declare fields without setting them.
const COMPILER_OPTIONS = { moduleDetection: 'force', strictPropertyInitialization: false, rootDir: '../..' };

/** The public types whose every field must be named in a page's code spans. */
const LISTED_IN: Record<string, string[]> = {
  'docs/reference/options.md': [
    'Guard.CacheGuardModuleOptions',
    "NonNullable<Guard.CacheGuardModuleOptions['memory']>",
    'Guard.IgnoreOptions',
    'Guard.CacheableOptions',
    'Guard.CacheEvictOptions',
    'Guard.CachePutOptions',
    'Guard.BreakerOptions',
    'Guard.RateLimit',
    'Guard.BloomOptions<unknown, []>',
    'Guard.BloomFilterOptions',
    'Record<Guard.CacheGuardErrorCode, unknown>',
  ],
  'docs/reference/postgres.md': ['Postgres.CacheGuardPostgresOptions', 'Postgres.WatchedTable'],
  'docs/reference/monitoring.md': [
    'Guard.Stats',
    "Guard.Stats['bypassed']",
    "Guard.Stats['unstorable']",
    'Postgres.PostgresStats',
  ],
  'docs/caching.md': ['Guard.CacheGuardService'],
};

/** A module with a type error for each field that its page leaves out. */
function listed(): string {
  const checks = Object.entries(LISTED_IN).flatMap(([page, types]) => {
    const words = wordsInCodeOf(page).map((word) => `'${word}'`);
    return types.map((type) => `null as unknown as Exclude<keyof ${type}, ${words.join(' | ')}> satisfies never;`);
  });
  return `import type * as Guard from 'nestjs-cache-guard';
    import type * as Postgres from 'nestjs-cache-guard/postgres';
    ${checks.join('\n')}`;
}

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
    examplesIn(page).map((source, index): [string, string] => [`${basename(page)}.${index + 1}.ts`, source]),
  );
  const others: [string, string][] = [...PAGES.flatMap(appFilesIn), ['mistake.ts', MISTAKE], ['listed.ts', listed()]];
  let errors: string[];
  const errorsIn = (file: string) => errors.filter((error) => error.startsWith(basename(file)));

  beforeAll(async () => void (errors = await check([...examples, ...others])), 180_000);

  it("are found, and checked against the library's real types", () => {
    expect(examples).not.toEqual([]);
    expect(errorsIn('mistake.ts')).toEqual([expect.stringContaining("'number' is not assignable to type 'string'")]);
  });

  it('stand beside a mention of every option, method and statistic', () => {
    expect(errorsIn('listed.ts')).toEqual([]);
  });

  it.each(PAGES)('compile in %s', (page) => {
    expect(errorsIn(page)).toEqual([]);
  });
});
