import { ownFields, type Adapter, type Fields } from '../classes/adapter.js';
import type { Class } from '../classes/types.js';
import { define } from '../clone/plan.js';
import { ownValue } from '../encode/properties.js';
import { hasMembers } from './members.js';
import { contextOf, type Entity, type Metadata } from './mikro-orm-context.js';
import { Guests } from './mikro-orm-guests.js';
import { handOver, originOf, type Origin } from './mikro-orm-origins.js';

// What `toJSON` and the next `flush` go by. The rest of the helper ties the entity to one EntityManager.
const HELPER_STATE = [
  '__initialized',
  '__managed',
  '__populated',
  '__schema',
  '__pk',
  '__onLoadFired',
  '__loadedProperties',
];

const CALLERS_FORK = {
  fault:
    'was found through a fork of the EntityManager that was made outside the loader, whose flush could not write a copy',
  cure: 'use a RequestContext, or call em.fork() inside the loader',
};

/** A MikroORM entity or embeddable. No constructor, hook or setter runs for a copy. */
export function mikroOrmEntity(type: Class): Adapter<Entity> | undefined {
  if (!hasMembers(type, '__meta', '__helper', '__factory')) return undefined;
  const meta = ownValue(type.prototype, '__meta') as Metadata;
  return {
    library: 'mikro-orm',
    type,
    identity: JSON.stringify([meta.className, meta.tableName]),
    fields: () => [...Object.keys(meta.properties), '$helper', '$references'],
    isContextual: true,
    memory: { recall: (text) => Guests.recall(contextOf(type.prototype), text), remember: Guests.remember },
    problem: (entity) => (originOf(entity) === 'fork' ? CALLERS_FORK : undefined),
    split,
    blank: () => Object.create(type.prototype),
    join,
  };
}

function split(entity: Entity): Fields {
  const { __helper: helper, __meta: meta } = entity;
  const fields: Fields = {};
  const references: string[] = [];
  const mapped = Object.keys(meta.properties);
  for (const key of Object.keys(entity)) {
    if (!mapped.includes(key)) continue;
    const value = entity[key] as { entity?: Entity } | undefined;
    // A Reference is made from its entity, so it could not be part of a cycle.
    const isReference = meta.properties[key]!.ref && value?.entity?.__helper && '__helper' in value;
    if (isReference) references.push(key);
    fields[key] = isReference ? value.entity : value;
  }
  Object.defineProperties(
    fields,
    Object.getOwnPropertyDescriptors(ownFields(entity, [...mapped, '__helper', '__gettersDefined'])),
  );
  const { root, ...serialization } = helper.__serializationContext as Fields;
  const state = HELPER_STATE.filter((key) => helper[key] !== undefined).map((key) => [key, helper[key]]);
  fields.$helper = {
    ...Object.fromEntries(state),
    __serializationContext: serialization,
    // A copy starts unchanged, or each flush would write what its loader had changed over a newer row.
    __originalEntityData: helper.__originalEntityData && entity.__factory.em.getComparator().prepareEntity(entity),
    __touched: false,
    origin: originOf(entity),
    isTracked: Object.hasOwn(entity, '__gettersDefined'),
  };
  if (references.length > 0) fields.$references = references;
  return fields;
}

function join({ $helper, $references = [], ...fields }: Fields, entity: Entity): Entity {
  const { __helper: helper, __meta: meta } = entity;
  for (const key of $references as string[]) {
    fields[key] = Object.assign((fields[key] as Entity).__helper.toReference(), { property: meta.properties[key] });
  }
  for (const [key, value] of Object.entries(fields)) {
    const accessor = ownValue(meta.definedProperties ?? {}, key) ?? ownValue(meta.root.definedProperties ?? {}, key);
    // Its setter would pass the value on to the other side of a relation, which has its own already.
    if (accessor) Object.defineProperty(entity, key, accessor).__helper.__data[key] = value;
    else define(entity, key, value);
  }
  const { isTracked, origin, ...state } = $helper as Fields;
  if (isTracked) Object.defineProperty(entity, '__gettersDefined', { value: true });
  Object.assign(helper, state);
  handOver(entity, origin as Origin, origin === 'context' ? contextOf(entity) : undefined);
  return entity;
}
