import { readdirSync, readFileSync } from 'node:fs';

const FENCED = /^( *)(`{3,})(\w*).*\n([\s\S]*?)^\1\2$/gm;

/** Every page in the root and under docs/, as paths from the root. */
export const PAGES = [
  ...readdirSync('.'),
  ...readdirSync('docs', { recursive: true }).map((file) => `docs/${file}`),
].filter((path) => path.endsWith('.md'));

/** The page's TypeScript examples, each behind enough empty lines to keep the page's line numbers. */
export function examplesIn(page: string): string[] {
  const text = readFileSync(page, 'utf8');
  return [...text.matchAll(FENCED)]
    .filter((block) => block[3] === 'ts' || block[3] === 'typescript')
    .map((block) => '\n'.repeat(text.slice(0, block.index).split('\n').length) + block[4]);
}

/** The examples that begin with `// src/NAME.ts`. They are the files of an app, and may import each other. */
export function appFilesIn(page: string): [name: string, source: string][] {
  return examplesIn(page).flatMap((source): [string, string][] => {
    const name = /^\n*\/\/ src\/([\w.-]+\.ts)\n/.exec(source)?.[1];
    return name ? [[name, source]] : [];
  });
}

/** The text of the page's first code block in this language. */
export function blockIn(page: string, language: string): string {
  return [...readFileSync(page, 'utf8').matchAll(FENCED)].find((block) => block[3] === language)![4]!;
}

/** The words that the page's prose sets as code. */
export function wordsInCodeOf(page: string): string[] {
  return [
    ...new Set(
      proseOf(page)
        .match(/`[^`]*`/g)
        ?.join()
        .match(/\w+/g),
    ),
  ];
}

/** The targets of the page's links and images that lie in the repository. */
export function relativeLinksIn(page: string): string[] {
  const prose = proseOf(page).replace(/`[^`\n]*`/g, '');
  return [...prose.matchAll(/(?:\]\(|^\[[^\]]+\]: +|\b(?:src|href)=")([^\s)"]+)/gm)]
    .map((link) => link[1]!)
    .filter((target) => !/^[a-z]+:/.test(target));
}

/** The anchors that GitHub gives the page's headings. */
export function anchorsIn(page: string): string[] {
  const slugs = [...proseOf(page).matchAll(/^#+ (.*)$/gm)].map((heading) =>
    heading[1]!
      .replace(/\]\(.*?\)/g, '')
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-'),
  );
  return slugs.map((slug, index) => {
    const repeats = slugs.slice(0, index).filter((earlier) => earlier === slug).length;
    return repeats === 0 ? slug : `${slug}-${repeats}`;
  });
}

function proseOf(page: string): string {
  return readFileSync(page, 'utf8').replace(FENCED, '');
}
