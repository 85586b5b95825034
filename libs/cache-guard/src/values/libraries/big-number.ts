import { ownFields, withFields, type Adapter } from '../classes/adapter.js';
import type { Class } from '../classes/types.js';
import { hasMembers } from './members.js';

/** bignumber.js, whose numbers Prisma 8 reads. Its source does not show its fields, so listing the class is not enough. */
export function bigNumber(type: Class): Adapter | undefined {
  if (!hasMembers(type, '_isBigNumber', 'shiftedBy', 'toFormat')) return undefined;
  return {
    library: 'bignumber',
    type,
    covers: type,
    // Each `BigNumber.clone()` is a class with the same source, and rounds in its own way.
    identity: JSON.stringify((type as Class & { config(): object }).config()),
    fields: () => ['s', 'e', 'c'],
    split: (value) => ownFields(value),
    join: (fields) => withFields(Object.create(type.prototype), fields),
  };
}
