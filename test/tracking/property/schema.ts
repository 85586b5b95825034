import type { Random } from '../../chaos/random.js';

/** Few values, so that rows often meet. */
export const VALUES = 7;
export const TABLES = ['t0', 't1', 't2'];

const uuid = (n: number) => `a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1${n}`;

/** Types of keys, each with the spellings of its nth value. */
const KEY_TYPES: Record<string, (n: number) => string[]> = {
  int: (n) => [`${n}`, `${n}`, `0${n}`],
  text: (n) => [`k${n}`],
  uuid: (n) => [uuid(n), uuid(n).toUpperCase(), uuid(n).replaceAll('-', '')],
  numeric: (n) => [`${n}`, `${n}.0`, `0${n}.00`],
  citext: (n) => [`k${n}`, `K${n}`],
  'char(4)': (n) => [`k${n}`, `k${n} `],
  'text COLLATE any_case': (n) => [`k${n}`, `K${n}`],
  bigint: (n) => [`90071992547410${n}1`],
  label: (n) => [`k${n}`],
  date: (n) => [`2020-01-0${n + 1}`, `2020-01-0${n + 1}`, `2020-1-${n + 1}`],
};

/**
 * Three tables, a view and a function. Each table has the keys `id`, `r` and `s`, of which the last two refer to a table,
 * and the numbers `u` (unique), `a` (perhaps indexed), `b`, `c`, `g` (generated) and `n`, which tells all rows apart.
 */
export class Schema {
  readonly keyType: string;
  readonly sql: string;
  /** The table that each reference, such as `t0.r`, leads to. */
  readonly targets = new Map<string, string>();
  /** The tables in which `id` may repeat. */
  readonly withoutKey = new Set<string>();
  /** What a statement can read in a table's place, and a change can write to. */
  readonly children = new Map<string, string>();
  /** The numbers of the ids that each table holds, so that few changes come to nothing. */
  readonly present = new Map<string, number[]>();
  private rows = 0;

  constructor(
    private readonly random: Random,
    number: number,
  ) {
    const types = Object.keys(KEY_TYPES);
    this.keyType = types[number % types.length]!;
    const labels = Array.from({ length: VALUES }, (_, n) => `'k${n}'`);
    const tables = TABLES.map((table) => this.table(table));
    const [shown, joined, counted] = [0, 1, 2].map(() => random.pick(TABLES));
    this.sql = `CREATE EXTENSION citext; CREATE TYPE label AS ENUM (${labels});
      CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
      ${tables.join(';')}; ${TABLES.flatMap((table) => this.rules(table)).join(';')};
      CREATE VIEW v AS SELECT x.id, x.r, y.s, x.u, x.a, y.b, x.c, x.g, x.n * 100000000::bigint + coalesce(y.n, 0) AS n
        FROM ${shown} x ${random.pick(['', 'LEFT'])} JOIN ${joined} y ON y.id = x.r WHERE x.c <> 0;
      CREATE FUNCTION f(int) RETURNS int LANGUAGE sql STABLE AS 'SELECT sum(c)::int FROM ${counted} WHERE b = $1';
      GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader`;
  }

  /** One of the spellings of a key. */
  key(n = this.random.below(VALUES)): string {
    return this.random.pick(KEY_TYPES[this.keyType]!(n));
  }

  /** Mostly an id that the table holds, or one that it lacks. */
  private id(table: string, isPresent: boolean): string {
    const present = this.present.get(table) ?? [];
    const fitting = [...Array(VALUES).keys()].filter((n) => present.includes(n) === isPresent);
    return fitting.length > 0 && this.random.below(10) > 0 ? this.key(this.random.pick(fitting)) : this.key();
  }

  /** A transaction's statements, and the table that it is mostly about. */
  change(): { table: string; sql: string } {
    const { random } = this;
    const table = random.pick(TABLES);
    const row = `id = '${this.id(table, true)}'`;
    const kind = random.weighted({ insert: 8, update: 14, move: 1, many: 1, remove: 4, replace: 3, family: 2 });
    const parent = this.targets.get(`${table}.r`)!;
    const [id, old] = [this.id(table, false), this.id(table, true)];
    const other = parent === table ? id : this.id(parent, false);
    const assignments = () => {
      const columns = random.shuffled(['r', 's', 'u', 'a', 'b', 'c']).slice(0, random.pick([1, 1, 1, 1, 1, 2, 5]));
      return columns.map((column) => `${column} = ${this.value(table, column)}`);
    };
    const statements = {
      insert: () => this.insert(table),
      update: () => `UPDATE ${table} SET ${assignments()} WHERE ${row}`,
      move: () => `UPDATE ${table} SET id = '${id}' WHERE ${row}`,
      many: () => `UPDATE ${table} SET ${random.pick(['b = c, c = b', 'a = a + 1'])} WHERE b <> ${random.below(3)}`,
      remove: () => `DELETE FROM ${table} WHERE ${row}`,
      replace: () => `DELETE FROM ${table} WHERE id = '${old}'; ${this.insert(table, old)}`,
      family: () => `${parent === table ? '' : `${this.insert(parent, other, id)};`} ${this.insert(table, id, other)}`,
    };
    return { table, sql: statements[kind]() };
  }

  insert(
    table: string,
    id = this.id(table, this.withoutKey.has(table) && this.random.below(2) === 0),
    r?: string,
  ): string {
    const values = ['s', 'u', 'a', 'b', 'c'].map((column) => this.value(table, column));
    const into = this.withoutKey.has(table) && this.random.below(2) ? (this.children.get(table) ?? table) : table;
    return `INSERT INTO ${into} (id, r, s, u, a, b, c, n)
      VALUES ('${id}', ${r === undefined ? this.value(table, 'r') : `'${r}'`}, ${values}, ${++this.rows})`;
  }

  private value(table: string, column: string): string {
    if (this.random.below(column === 'u' ? 3 : column === 's' ? 4 : 12) === 0) return 'NULL';
    const target = this.targets.get(`${table}.${column}`);
    return target ? `'${this.id(target, true)}'` : `${this.random.below(column === 'u' ? 20 : 3)}`;
  }

  private table(name: string): string {
    const kind = this.random.weighted({ plain: 8, partitioned: 1, inherited: 1.5, keyless: 1 });
    const key = this.keyType;
    if (kind === 'inherited' || kind === 'keyless') this.withoutKey.add(name);
    if (kind === 'inherited' || kind === 'partitioned') this.children.set(name, `${name}_child`);
    const table = `CREATE TABLE ${name} (id ${key} ${kind === 'keyless' ? '' : 'PRIMARY KEY'}, r ${key}, s ${key},
      u int ${kind === 'partitioned' ? '' : 'UNIQUE'}, a int, b int, c int, g int GENERATED ALWAYS AS (b + c) STORED, n int)`;
    if (kind === 'inherited') return `${table}; CREATE TABLE ${name}_child () INHERITS (${name})`;
    if (kind !== 'partitioned') return table;
    return `${table} PARTITION BY LIST (id); CREATE TABLE ${name}_rest PARTITION OF ${name} DEFAULT;
      CREATE TABLE ${name}_child PARTITION OF ${name} FOR VALUES IN (${[0, 1, 2, 3].map((n) => `'${this.key(n)}'`)})`;
  }

  /** The table's foreign keys, indexes and policy. */
  private rules(table: string): string[] {
    const { random } = this;
    const rules = ['r', 's'].map((column) => {
      const target = random.pick(TABLES);
      this.targets.set(`${table}.${column}`, target);
      const deferred = 'DEFERRABLE INITIALLY DEFERRED';
      const action = random.pick(['ON DELETE CASCADE ON UPDATE CASCADE', 'ON DELETE SET NULL', deferred, deferred]);
      const isFree = (this.withoutKey.has(target) && !this.children.has(target)) || random.below(4) === 0;
      return isFree
        ? `CREATE INDEX ON ${table} (${column})`
        : `ALTER TABLE ${table} ADD FOREIGN KEY (${column}) REFERENCES ${target} ${action}`;
    });
    if (random.below(4) > 0) rules.push(`CREATE INDEX ON ${table} (a, id)`);
    if (table === 't0' && random.below(3) === 0) {
      const policy = random.pick(['b <> 1', 'b <> 1 OR EXISTS (SELECT FROM t1 WHERE t1.r = t0.id AND t1.c = 1)']);
      rules.push(`ALTER TABLE t0 ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t0 USING (${policy})`);
    }
    return rules;
  }
}
