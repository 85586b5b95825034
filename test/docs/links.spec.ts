import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, it } from '@jest/globals';
import { anchorsIn, PAGES, relativeLinksIn } from './markdown.js';

function resolves(page: string, link: string): boolean {
  const [path, anchor] = decodeURI(link).split('#');
  const target = path ? join(dirname(page), path) : page;
  return existsSync(target) && (!anchor || !target.endsWith('.md') || anchorsIn(target).includes(anchor));
}

describe('links in the docs', () => {
  it.each(PAGES)('lead from %s to files and headings that exist', (page) => {
    expect(relativeLinksIn(page).filter((link) => !resolves(page, link))).toEqual([]);
  });

  it('lead from the README to every page', () => {
    const linked = relativeLinksIn('README.md').map((link) => join(link.split('#')[0]!));
    expect(PAGES.filter((page) => page !== 'README.md' && !linked.includes(join(page)))).toEqual([]);
  });
});
