import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { build } from 'esbuild';
import type { Library } from './trial.js';

const FOLDER = resolve('libs/cache-guard/src/postgres/track');

/** Each makes one rule too narrow, by putting the second text in place of the first. */
const MUTATIONS: Record<string, [string, string]> = {
  // The tags of a change.
  'the old value of a key is not reported': ['stays ? updates : ["", UPDATE]', 'stays ? updates : [UPDATE]'],
  'the new value of a key is not reported': ['if (value !== old[column])', 'if (kind === "insert")'],
  'a row that leaves is not an update of it': ['stays ? updates : ["", UPDATE]', 'stays ? updates : [""]'],
  'only the first changed column is reported': ['changed.map(updateOf)', 'changed.slice(0, 1).map(updateOf)'],
  // Spelling.
  'a number keeps its leading zeros': ['whole.replace(/^0+(?=\\d)/, "")', 'whole'],
  'a number keeps its trailing zeros': ['fraction.replace(/0+$/, "")', 'fraction'],
  'a UUID is taken as it is': ['UUID.exec(text.toLowerCase())?.slice(1).join("-")', 'text'],
  'citext keeps its case': ['? text.toLowerCase() :', '? text :'],
  'char(n) keeps its spaces': ['text.trimEnd()', 'text'],
  'a date is taken as it is': ['/^\\d{4}-\\d\\d-\\d\\d$/.test(text)', 'true'],
  'a collation has no say': ['facts.isComparable ?', 'true ?'],
  'a number in JSON is exact': ['const isExact = ', 'const isExact = true || '],
  'a list is its first value': ['? { values, end }', '? { values: values.slice(0, 1), end }'],
  // Conditions.
  'OR is read as AND': ['boolop === "AND_EXPR"', 'boolop !== ""'],
  'NOT is overlooked': ['boolop === "NOT_EXPR"', 'boolop === ""'],
  'any operator is =': ['if (!isEquals(name) || !lexpr', 'if (!lexpr'],
  '<> ANY is IN': ['(!link.operName || isEquals(link.operName))', 'true'],
  'an outer join drops rows of both sides': ['isOuter ? second : first', 'first'],
  'a full join drops rows': ['isFull ? [] :', 'false ? [] :'],
  'a right join is a left join': ['isMirrored = join.jointype === "JOIN_RIGHT"', 'isMirrored = false'],
  'a subquery drops rows of the outer query': ['&& inside.includes(column.scan)) column', ') column'],
  'a condition passes a LIMIT': ['isSealed = isPaged ||', 'isSealed ='],
  'a condition passes a window': ['isPaged || scope.calls.has("window")', 'isPaged'],
  'an outer column stays itself in a subquery': [
    'places.filter(({ column }) => inside.includes(column.scan))',
    'places',
  ],
  'a total needs rows': ['equalities: isTotal ? [] : equalities', 'equalities'],
  'a WITH query does not hide a table': ['schemaname === void 0 ? outer', 'relname !== "t1" ? outer'],
  // What decides the rows.
  'WHERE decides nothing': ['[select.whereClause, select.havingClause,', '[select.havingClause,'],
  'HAVING decides nothing': ['[select.whereClause, select.havingClause,', '[select.whereClause,'],
  'ON decides nothing': ['push(expressions.valueOf(join.quals), ', 'push('],
  'USING decides nothing': [', ...shared.flatMap(({ values }) => values)', ''],
  'GROUP BY decides nothing': ['push(...groups ?? [], ', 'push('],
  'DISTINCT decides nothing': [', ...distinct ?? [])', ')'],
  'any column tells all of its table': [
    'return !key || key.includes(column)',
    'return !column || column.name === "id"',
  ],
  'the order decides no page': [
    'if (isPaged) part.conditions.push(arrangement, ',
    'if (isPaged) part.conditions.push(',
  ],
  'DISTINCT ON is not a page': ['void 0 || isDistinctOn', 'void 0'],
  'the order is not part of the result': ['[...values, result.arrangement]', 'values'],
  'a window decides nothing': [
    'scope.part.conditions.push(all, ',
    'scope.part.conditions.push(...call.over ? [] : [all], ',
  ],
  'a window does not count repeats': ['...call.over ? arrangement : []', ''],
  'an aggregate does not count repeats': ['[all] : [all, ...arrangement]', '[all] : [all]'],
  'a set operation compares nothing': ['op !== "SETOP_UNION" || !all', 'false'],
  'a subquery in FROM drops no rows': ['if (!rows.isOneRow)', 'if (false)'],
  'HAVING drops no total': ['&& !select.havingClause', ''],
  'a recursive query feeds nothing back': ['if (this.unfolding.get(query))', 'if (false)'],
  'every outer join is to one row': ['isOuter && !isToOne', 'false'],
  'a join keeps its keys': ['isToOne ? kept.keys : []', 'kept.keys'],
  'a list names one row': ['.filter(({ to, isSingle }) => isSingle && ', '.filter(({ to }) => '],
  'any LIMIT is one row': ['count.A_Const.ival?.ival === 1', 'true'],
  'a policy reads nothing': ['new Set(relations.flatMap(({ policies }) => policies))', '[]'],
  'a function reads nothing': ['if (called.code === null) return', 'return'],
  'keys hold for inheriting tables': ['!relations.some(({ hasHeirs }) => hasHeirs)', 'true'],
  // The rules.
  'every join only adds to the rows': ['part !== void 0 && !this.decides(part)', 'true'],
  'an outer join always only adds to the rows': ['part !== void 0 && !this.decides(part)', 'part !== void 0'],
  'a neighbour has no say': ['neighbour === void 0 || this.decides(neighbour)', 'neighbour === void 0'],
  'scans of different tables hold the same row': ['twin.scan.relation.oid === oid', 'true'],
  'any equal column means the same row': ['> 0 && isUnique(column)', '> 0'],
  'any scan has one row': ['uniqueKeys.some((key) => key.every(isFixed))', 'true'],
  'a list fixes a unique key': ['it.isSingle && !(it.to', '!(it.to'],
  'the one row need not be found': ['mustBeFound: true', 'mustBeFound: false'],
  'any join is a foreign key': ['needsInserts: !referenced', 'needsInserts: !scan.columns[0].equalities.length'],
  'a foreign key holds for any column': [
    '!key.every((column, at) => equals(column, child.column(columns[at])))',
    'false',
  ],
  'rows cannot refer to each other': ['childOf.set(parent, child);', ''],
  'a parent is never replaced': ['needsDeletes: !referenced ||', 'needsDeletes: !referenced || false &&'],
  'a parent that is shown is never replaced': ['needsDeletes || shown.length > 0', 'needsDeletes'],
  'a key that may be null tells the rows': ['key.facts.isRequired || key.equalities.length > 0', 'true'],
  'FILTER hides no rows': ['if (!filter) return true', 'return true'],
  'FILTER on any column hides no rows': ['tested?.scan === column.scan && tested.facts.isRequired', '!!tested'],
  'the first of two equal JSON keys counts': ['[...new Map(members)]', 'members'],
  'COALESCE is its first argument': ['inputs[0].places.filter(({ path }) => path.length > 0)', 'inputs[0].places'],
  'a bound needs no shown columns': ['fitting(each.both,', 'fitting(each.deciding,'],
  'a table needs no shown columns': [
    'isTold ? this.unbounded.deciding : this.unbounded.both',
    'this.unbounded.deciding',
  ],
};

/** The library, with each mutation in turn. Throws if it has changed so that one no longer fits. */
export async function mutants(): Promise<Map<string, Library>> {
  const { outputFiles } = await build({
    stdin: { contents: `export * from './statement-reader.js'; export * from './tags.js'`, resolveDir: FOLDER },
    ...{ bundle: true, write: false, platform: 'node', format: 'cjs', packages: 'external' },
    supported: { 'dynamic-import': false },
  });
  const code = outputFiles![0]!.text.replace(/^\s*\/\/.*/gm, '').replace(/\s+/g, ' ');
  const require = sharingParses(createRequire(resolve('package.json')));
  const misfits = Object.entries(MUTATIONS).filter(([, [text]]) => code.split(text).length !== 2);
  if (misfits.length > 0)
    throw new Error(`The code no longer holds these once: ${misfits.map(([, [it]]) => it).join('\n')}`);
  return new Map(
    Object.entries(MUTATIONS).map(([name, [text, instead]]) => {
      const module = { exports: {} as Library };
      new Function('require', 'module', code.split(text).join(instead))(require, module);
      return [name, module.exports];
    }),
  );
}

/** All mutants parse the same statements, which takes most of their time. */
function sharingParses(require: NodeJS.Require): (name: string) => unknown {
  const parser = require('libpg-query');
  const trees = new Map<string, unknown>();
  const parseSync = (sql: string) => {
    if (trees.size > 1000) trees.clear();
    return trees.get(sql) ?? trees.set(sql, parser.parseSync(sql)).get(sql);
  };
  return (name) => (name === 'libpg-query' ? { loadModule: parser.loadModule, parseSync } : require(name));
}
