import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { withFoldedTags } from '../core/model/tags.js';
import { CHANGE_KINDS, type Change } from '../core/model/change.js';
import { ValueCodec } from '../values/codec.js';
import { decodeEntry, encodeEntry, entryIdOf } from './entries/entry-format.js';
import { parseHead } from './namespace.js';
import { decodeMessage, encodeChanges } from './bus/messages.js';

const RUNS = { seed: 1, numRuns: 2000 };
const [ID, EPOCH, GENERATION, SENDER] = ['i', 'e', 'g', 's'].map((letter) => letter.repeat(16)) as string[];
const NOW = 1_700_000_000_000;

const codec = new ValueCodec([]);
const text = fc.string({ unit: 'binary', maxLength: 12 });
const lifetime = fc.oneof(fc.integer({ min: 1, max: 1e14 }), fc.constant(Infinity));

const contents = fc.record({
  freshMs: lifetime,
  lifeMs: lifetime,
  loadMs: fc.nat(),
  thrown: fc.boolean(),
  memory: fc.boolean(),
  tags: fc.array(text, { maxLength: 3 }),
  notes: fc.option(fc.array(text), { nil: undefined }),
  value: fc.jsonValue({ maxDepth: 2 }),
});
const changeLists = fc.array(fc.record({ kind: fc.constantFrom(...CHANGE_KINDS), name: text }), { maxLength: 4 });

function encode({ value, ...terms }: { value: unknown }, generation = ''): string {
  const seal = { entryId: ID!, version: { epoch: EPOCH!, stamp: 7 }, generation, builtFrom: undefined };
  return encodeEntry({ ...terms, keepMs: 1, text: codec.capture(value).text } as never, seal, NOW);
}

const message = (changes: Change[]) =>
  `1 changes ${EPOCH} 9 ${SENDER} ${encodeChanges(changes, { serial: 3, isPending: false })}`;

/** A valid text with a few stretches replaced, which gets further into a decoder than random text does. */
function damaged(valid: fc.Arbitrary<string>): fc.Arbitrary<string> {
  const filler = fc.oneof(text, fc.constantFrom('', '\n', ' ', ',', '"', '[', ']', '{}', 'null', '-', '1e999', '9'));
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(8), filler), { minLength: 1, maxLength: 3 });
  return fc.tuple(valid, edits).map(([start, edits]) =>
    edits.reduce((now, [place, length, insert]) => {
      const at = place % (now.length + 1);
      return now.slice(0, at) + insert + now.slice(at + length);
    }, start),
  );
}

describe('an entry', () => {
  it('comes back with its terms and its value', () => {
    const property = fc.property(contents, ({ value, ...terms }) => {
      const raw = encode({ value, ...terms }, GENERATION);
      expect(entryIdOf(raw)).toBe(ID);
      const decoded = decodeEntry(raw, EPOCH!, GENERATION!, NOW + 5);
      expect(decoded).toMatchObject({
        ...terms,
        tags: withFoldedTags(terms.tags),
        ageMs: 5,
        text: codec.capture(value).text,
      });
    });
    fc.assert(property, RUNS);
  });

  it('is a miss, or has usable terms, however it or its generation is damaged', () => {
    const misshapen = fc
      .array(fc.jsonValue({ maxDepth: 1 }))
      .map((terms) => `1${ID}${EPOCH}${'0'.repeat(13)} 1 2 3 4 5 6${JSON.stringify(terms)}\n1`);
    const raws = fc.oneof(damaged(contents.map((content) => encode(content, GENERATION))), misshapen, text);
    const generations = fc.oneof(fc.constant(GENERATION!), damaged(fc.constant(`${GENERATION}${NOW}${ID}`)));
    const property = fc.property(raws, generations, (raw, generation) => {
      const entry = decodeEntry(raw, EPOCH!, generation, NOW);
      if (!entry) return;
      const { ageMs, expiredMsAgo = 0, freshMs, lifeMs, loadMs, stamp, tags } = entry;
      for (const number of [ageMs, expiredMsAgo, freshMs, lifeMs, loadMs, stamp])
        expect(number).toBeGreaterThanOrEqual(-Infinity);
      expect(tags).toEqual(tags.map(String));
      codec.restore(entry.text)?.copy();
    });
    fc.assert(property, { ...RUNS, numRuns: 10_000 });
  });
});

describe('a message on the bus', () => {
  it('comes back with its changes', () => {
    const property = fc.property(changeLists, (changes) => {
      expect(decodeMessage(message(changes))).toMatchObject({
        type: 'changes',
        epoch: EPOCH,
        sequence: 9,
        sender: SENDER,
        changes,
        serial: changes.length > 0 ? 3 : undefined,
      });
    });
    fc.assert(property, RUNS);
  });

  it('is dropped, or holds only known changes, however it is damaged', () => {
    const misshapen = fc.json({ maxDepth: 3 }).map((json) => `1 changes ${EPOCH} 9 ${SENDER} ${json}`);
    const texts = fc.oneof(
      damaged(changeLists.map(message)),
      damaged(fc.constant(`1 beat ${EPOCH} 9 ${SENDER}`)),
      misshapen,
      text,
    );
    const property = fc.property(texts, (received) => {
      const decoded = decodeMessage(received);
      if (!decoded || decoded.type === 'ended') return;
      expect(Number.isInteger(decoded.sequence)).toBe(true);
      for (const { kind, name } of decoded.type === 'changes' ? decoded.changes : []) {
        expect([CHANGE_KINDS.includes(kind), typeof name]).toEqual([true, 'string']);
      }
    });
    fc.assert(property, { ...RUNS, numRuns: 10_000 });
  });
});

describe("a namespace's head", () => {
  const head = `1 ${EPOCH} 9 1700000000000200 60000`;

  it('gives its epoch and its stamp', () => {
    expect(parseHead(head)).toEqual({ epoch: EPOCH, stamp: 1_700_000_000_000_200 });
  });

  it('is missing, or has a whole epoch and stamp, however it is damaged', () => {
    const property = fc.property(fc.oneof(damaged(fc.constant(head)), fc.anything()), (raw) => {
      const version = parseHead(raw);
      if (version) expect([version.epoch.length, Number.isInteger(version.stamp)]).toEqual([16, true]);
    });
    fc.assert(property, RUNS);
  });
});
