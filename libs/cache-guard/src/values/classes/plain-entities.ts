import { holds } from '../holds.js';
import { isLiteral } from './adapter.js';

/** An entity with no class, whose rows are plain objects. */
export interface PlainEntity {
  readonly primaryKey: readonly string[];
  /** The fields that a row has unless the query selects others. */
  readonly selected: readonly string[];
  /** All of its columns and relations. */
  readonly fields: readonly string[];
}

/** The entities with no class that one cache's ORMs map. Their rows can be told only by their fields. */
export class PlainEntities {
  private readonly known = new Map<string, PlainEntity>();

  get isEmpty(): boolean {
    return this.known.size === 0;
  }

  add(entity: PlainEntity): void {
    this.known.set(JSON.stringify(entity), entity);
  }

  /** Whether a value holds, at any depth, what could be a row of one of them. */
  areIn(value: unknown): boolean {
    const entities = [...this.known.values()];
    return holds(value, (part) => isLiteral(part) && entities.some((entity) => isRowOf(entity, part)));
  }
}

/** A whole row, whatever was added to it, or the key with some of the other fields and nothing else. */
function isRowOf({ primaryKey, selected, fields }: PlainEntity, object: object): boolean {
  const has = (field: string): boolean => Object.hasOwn(object, field);
  if (!primaryKey.every(has)) return false;
  const others = Object.keys(object).filter((key) => !primaryKey.includes(key));
  const mapped = others.filter((key) => fields.includes(key));
  return mapped.length > 0 && (mapped.length === others.length || selected.every(has));
}
