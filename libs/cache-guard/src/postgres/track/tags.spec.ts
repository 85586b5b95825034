import { describe, expect, it } from '@jest/globals';
import { trackingOf } from '../../core/model/tracked-tags.js';
import { tagsOfChange } from './tags.js';

const table = '"public"."Posts"';
const ZERO = 'pg:public.posts:id=5feceb66ff';
const ONE = 'pg:public.posts:id=6b86b273ff';

describe('the tags of a change, which are a stored format', () => {
  it.each([
    [{ kind: 'unknown' }, ['pg:public.posts']],
    [{ kind: 'insert', new: { id: '0', slug: null } }, ['pg:public.posts:insert', ZERO]],
    [{ kind: 'delete', old: { id: '0' } }, ['pg:public.posts:delete', ZERO, `${ZERO}:update`]],
    [
      { kind: 'update', old: { id: '0' }, new: { id: '0' }, changed: ['Title'] },
      ['pg:public.posts:update', 'pg:public.posts:update:title', `${ZERO}:update`, `${ZERO}:update:title`],
    ],
    [
      { kind: 'update', old: { id: '0' }, new: { id: '1' }, changed: ['id'] },
      ['pg:public.posts:update', 'pg:public.posts:update:id', ZERO, `${ZERO}:update`, ONE],
    ],
  ] as const)('%j', (change, tags) => {
    expect(tagsOfChange({ table, ...change })).toEqual(tags);
  });

  it('takes two tags for each key, however many columns changed', () => {
    const tags = tagsOfChange({ table, kind: 'update', old: { id: '0' }, new: { id: '0' }, changed: [...'abcdefgh'] });
    expect(tags.filter((tag) => tag.includes('='))).toEqual([ZERO, `${ZERO}:update`]);
  });

  it('names the table and the columns, whatever is in their names', () => {
    const row = { 'a=b': 'x' };
    const tags = tagsOfChange({ table: '"s"."a:\n"', kind: 'update', old: row, new: row, changed: ['c:d'] });
    expect(trackingOf(tags.slice(-1))).toEqual({ dependsOn: ['s.a__, rows by a_b (1 value): update of c_d'] });
    expect(trackingOf(['product:1', 'pg:1'])).toEqual({});
  });
});
