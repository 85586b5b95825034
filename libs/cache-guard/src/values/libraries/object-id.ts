import type { Adapter } from '../classes/adapter.js';
import type { Class } from '../classes/types.js';
import { hasMembers } from './members.js';

interface ObjectId {
  toHexString(): string;
}

/** MongoDB's ObjectId. The other BSON classes are nothing but their fields. */
export function objectId(type: Class): Adapter<ObjectId> | undefined {
  if (!hasMembers(type, '_bsontype', 'toHexString', 'getTimestamp')) return undefined;
  return {
    library: 'bson',
    type,
    covers: type,
    fields: () => ['hex'],
    split: (id) => ({ hex: id.toHexString() }),
    join: ({ hex }) => Reflect.construct(type, [String(hex)]),
  };
}
