import { ObjectNames, parseTableName } from './names.js';

/** One watched table, as the database knows it. */
export interface Source {
  /** Its name in the options. */
  readonly name: string;
  /** Its name as SQL, which also marks its records. */
  readonly relation: string;
  /** Sorted, so that their order in the options does not matter. */
  readonly columns: readonly string[];
  readonly functionName: string;
}

/** All that decides what is installed. */
export interface Layout {
  readonly names: ObjectNames;
  readonly sources: readonly Source[];
}

/** The layout for options that have been checked. */
export function layoutOf(
  namespace: string | undefined,
  { tables, schema }: { tables: Readonly<Record<string, { columns: readonly string[] }>>; schema?: string },
): Layout {
  const names = new ObjectNames(namespace, schema);
  const sources = Object.entries(tables).map(([name, { columns }]) => {
    const relation = parseTableName(name)!;
    return { name, relation, columns: [...new Set(columns)].sort(), functionName: names.functionOf(relation) };
  });
  return { names, sources };
}
