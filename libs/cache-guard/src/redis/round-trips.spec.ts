import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { withFoldedTags } from '../core/model/tags.js';
import { ValueCodec } from '../values/codec.js';
import { decodeMessage, encodeLeaseEnded } from './bus/messages.js';
import { decodeEntry, encodeEntry } from './entries/entry-format.js';

const RUNS = { seed: 1, numRuns: 500 };
const TOKEN = 't'.repeat(16);
const text = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.string({ unit: fc.constantFrom('0', '1', ' ', '\n', '"', ']') }),
);

describe('an entry that was built from others', () => {
  const snapshot = new ValueCodec([]).capture('value');
  const metadata = {
    snapshot,
    text: snapshot.text,
    thrown: false,
    freshMs: 1,
    lifeMs: 1,
    keepMs: 1,
    loadMs: 0,
    memory: true,
    builtFrom: [],
    bornAt: 0,
    madeAt: 0,
    localOnly: false,
  };
  const encode = (builtFrom: Map<string, string>, tags: string[], notes?: string) =>
    encodeEntry(
      { ...metadata, tags, notes },
      { entryId: TOKEN, version: { epoch: TOKEN, stamp: 7 }, generation: '', builtFrom },
      0,
    );

  it('comes back with each key beside its generation', () => {
    const sources = fc.array(fc.tuple(text, text)).map((pairs) => new Map(pairs));
    const property = fc.property(sources, fc.array(text), fc.option(text, { nil: undefined }), (from, tags, notes) => {
      const expected = {
        builtFrom: [...from.keys()],
        generations: [...from.values()],
        tags: withFoldedTags(tags),
        notes,
        text: snapshot.text,
      };
      expect(decodeEntry(encode(from, tags, notes), TOKEN, '', 0)).toMatchObject(expected);
    });
    fc.assert(property, RUNS);
  });

  it.each(['[]', '[1]', 'null'])('is a miss if its generations read %s', (damage) => {
    const raw = encode(new Map([['key', 'generation']]), []);
    expect(decodeEntry(raw.replace('["generation"]', damage), TOKEN, '', 0)).toBeUndefined();
  });
});

describe('the message that a lease has ended', () => {
  it('comes back with its key, its variant and whether the lease was released', () => {
    const property = fc.property(text, text, fc.boolean(), (key, variant, released) => {
      const message = encodeLeaseEnded({ key, variant, id: '', cacheable: true }, released);
      expect(decodeMessage(message)).toEqual({ type: 'ended', key, variant, released });
    });
    fc.assert(property, RUNS);
  });
});
