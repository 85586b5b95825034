import { readdirSync, readFileSync } from 'node:fs';

const FENCED = /^( *)(`{3,})(\w*).*\n([\s\S]*?)^\1\2$/gm;

/** The README and every page under docs/, as paths from the root. */
export const PAGES = ['README.md', ...readdirSync('docs', { recursive: true }).map((file) => `docs/${file}`)].filter(
  (path) => path.endsWith('.md'),
);

/** The page's TypeScript examples, each behind enough empty lines to keep the page's line numbers. */
export function examplesIn(page: string): string[] {
  const text = readFileSync(page, 'utf8');
  return [...text.matchAll(FENCED)]
    .filter((block) => block[3] === 'ts' || block[3] === 'typescript')
    .map((block) => '\n'.repeat(text.slice(0, block.index).split('\n').length) + block[4]);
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
