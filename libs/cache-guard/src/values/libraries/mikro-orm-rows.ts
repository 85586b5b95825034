import type { Entity } from './mikro-orm-context.js';

/** Names the row that an entity stands for, which all its copies share. `undefined` if it was never saved. */
export function rowOf({ __meta: meta, __helper: helper }: Entity): string | undefined {
  if (!helper.hasPrimaryKey()) return undefined;
  return JSON.stringify([meta.root.className, helper.__schema, helper.getSerializedPrimaryKey()]);
}

/** The entity that a value is, or is a Reference to. */
export function entityOf(value: unknown): Entity | undefined {
  return (value as Partial<Entity> | undefined)?.__helper?.entity as Entity | undefined;
}
