import { withFields, type Adapter, type Fields } from '../classes/adapter.js';
import type { Class } from '../classes/types.js';
import { hasMembers } from './members.js';
import type { Entity } from './mikro-orm-context.js';
import { markWhen } from './mikro-orm-guests.js';

interface Collection extends Fields {
  owner: Entity;
  items: Set<Entity>;
}

interface ScalarReference extends Fields {
  bind(entity: unknown, property: unknown): void;
}

/** What MikroORM wraps a relation or a lazy field in: a Collection, a Reference or a ScalarReference. */
export function mikroOrmWrapper(type: Class): Adapter | undefined {
  const common = { library: 'mikro-orm', type, covers: type };
  if (hasMembers(type, 'loadItems', 'loadCount', 'shouldPopulate')) return { ...common, ...collection(type) };
  if (hasMembers(type, 'loadOrFail', 'unwrap', 'getEntity', '__helper')) return { ...common, ...reference };
  if (hasMembers(type, 'loadOrFail', 'unwrap', 'bind', '$')) return { ...common, ...scalarReference(type) };
  return undefined;
}

type Parts<T extends object> = Omit<Adapter<T>, 'library' | 'type'>;

function collection(type: Class): Parts<Collection> {
  return {
    fields: () => [],
    // It finds its property again from its owner, and its indices repeat its items.
    split(value) {
      const keys = Object.keys(value).filter((key) => key !== '_property' && !/^\d+$/.test(key));
      // A copy starts unchanged, as its owner does.
      const saved = value.dirty ? { dirty: false, snapshot: [...value.items] } : {};
      return { ...Object.fromEntries(keys.map((key) => [key, value[key]])), ...saved };
    },
    blank: () => Reflect.construct(type, []),
    join(fields, made) {
      Object.assign(made, fields, [...(fields.items as Set<Entity>)]);
      markWhen(made, 'dirty', () => made.owner);
      return made;
    },
  };
}

const reference: Parts<{ entity?: Entity; property?: unknown }> = {
  fields: () => ['entity'],
  split: ({ entity }) => ({ entity }),
  join: ({ entity }) => (entity as Entity).__helper.toReference(),
};

function scalarReference(type: Class): Parts<ScalarReference> {
  return {
    fields: () => [],
    split: ({ value, initialized, entity, property }) => ({ value, initialized, entity, property }),
    blank: () => Reflect.construct(type, []),
    join({ entity, property, ...fields }, made) {
      if (entity) made.bind(entity, property);
      return withFields(made, fields);
    },
  };
}
