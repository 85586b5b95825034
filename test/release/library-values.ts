import { expect } from '@jest/globals';
import { Decimal } from 'decimal.js';
import moment from 'moment';
import mongoose from 'mongoose';
import type { KnownType } from 'nestjs-cache-guard';
import { Sequelize } from 'sequelize';
import type { Scenario } from '../support/fleet.js';
import { Row } from '../support/row.js';
import { defineModels } from '../values/stacks/mongoose.js';
import { defineModels as defineSequelizeModels } from '../values/stacks/sequelize.js';
import { untilStored } from './redis-state.js';
import type { Side } from './side.js';

const { ObjectId, Decimal128 } = mongoose.Types;
const { Book } = defineModels();
const { Author } = defineSequelizeModels(new Sequelize({ dialect: 'postgres' }));
const codec = (type: any): KnownType => ({ type, encode: String, decode: (text) => new type(text) });

// Each with what an app on the release would have listed for it.
const VALUES: Record<string, [value: unknown, types: KnownType[]]> = {
  'an ObjectId': [new ObjectId(), [codec(ObjectId)]],
  'a Decimal': [new Decimal('1.5'), [codec(Decimal)]],
  'a moment': [moment(1e12), [moment]],
  'a Mongoose document': [Book.hydrate({ _id: new ObjectId(), title: 'First' }), [Book, codec(ObjectId)]],
  'a Sequelize instance': [Author.build({ id: 1, name: 'Ann' }), [Author]],
};

/** A release that has no adapters misses what they wrote, and what it wrote itself still opens. */
export function libraryValues(scenario: Scenario, old: Side, present: Side): void {
  for (const [name, [value, types]] of Object.entries(VALUES)) {
    scenario(`${name} is a miss for the release`, async (fleet) => {
      const [writer, reader] = [await present.start(fleet), await old.start(fleet, { types })];
      const row = Object.assign(new Row(), { value: { value } });
      await row.read(writer);
      await untilStored(fleet);
      expect(await reader.cache.get(row.key)).toBeUndefined();
      row.value = 'loaded';
      expect(await row.read(reader)).toBe('loaded');
    });
  }

  scenario('a codec in "types" goes on being used, in both directions', async (fleet) => {
    const options = { types: [codec(ObjectId), codec(Decimal), Decimal128] };
    const [a, b] = [await old.start(fleet, options), await present.start(fleet, options)];
    const value = [new ObjectId(), new Decimal('1.5'), Decimal128.fromString('2.5')];
    await a.cache.set('old', value);
    await b.cache.set('new', value);
    expect([await b.cache.get('old'), await a.cache.get('new')]).toEqual([value, value]);
  });
}
