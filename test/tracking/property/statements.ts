import type { Random } from '../../chaos/random.js';
import { TABLES, type Schema } from './schema.js';

interface Term {
  sql: string;
  type: 'key' | 'int' | 'json';
  /** `t0.id`, if it is that column. */
  origin?: string | undefined;
}

/** A FROM clause, or a part of one. `identity` orders its rows totally, so that a page has one right answer. */
interface From {
  sql: string;
  terms: Term[];
  identity: string[];
}

interface Select {
  sql: string;
  outputs: Term[];
  /** The indexes of the outputs that order its rows totally. */
  identity: number[];
  isOrdered: boolean;
}

/** A random statement, with parameters and with the same values as literals. */
export interface Statement {
  text: string;
  values: unknown[];
  inline: string;
  isOrdered: boolean;
}

/**
 * Forms that chance alone would seldom build. T is any table, and P the one that C's column r refers to. K is a key, N a
 * number, and J a kind of join.
 */
const FORMS = [
  'SELECT x.b FROM T x WHERE x.id = K AND x.id <> ANY (SELECT y.r FROM T y WHERE y.b = N)',
  'SELECT * FROM (SELECT id, count(*) OVER () FROM T) s WHERE id = K',
  'SELECT x.b, s.o FROM T x LEFT JOIN LATERAL (SELECT x.id AS o FROM T y WHERE y.r = x.id) s ON true',
  'SELECT id FROM T x WHERE EXISTS (SELECT count(*) FROM T y WHERE y.r = x.id AND y.r = K)',
  'WITH t1 AS (SELECT * FROM t2) SELECT id, b FROM t1',
  'SELECT count(*) FROM (SELECT DISTINCT b, c FROM T) s',
  'SELECT DISTINCT count(*) OVER () FROM T x J T y ON y.r = x.id',
  'SELECT count(*) FROM (SELECT b, c FROM T EXCEPT SELECT c, b FROM T) s',
  'SELECT x.b FROM T x LEFT JOIN (T y JOIN T z ON z.r = y.id) ON y.id = x.r',
  'SELECT x.b FROM T x LEFT JOIN T y ON y.id IN (K, K, K)',
  'SELECT x.b FROM T x LEFT JOIN LATERAL (SELECT 1 FROM T y WHERE y.r = x.id LIMIT 3) s ON true',
  'SELECT x.b FROM C x J P y ON y.id = x.r',
  'SELECT x.id FROM T x LEFT JOIN T y ON y.r = x.id LEFT JOIN T z ON z.id = y.s WHERE z.b <> N',
  'SELECT y.id, y.r FROM P x JOIN C y ON y.r = x.id WHERE x.u IN (0, 1, 2, 3, 4, 5, 6, 7, 8)',
  'SELECT count(*) FROM C x JOIN P y ON y.id = x.r AND x.id = y.r',
  'SELECT count(*) FROM C x JOIN P y ON y.id = x.r WHERE y.b <> N',
  'SELECT y.b, y.c FROM C x J P y ON y.id = x.r',
  `SELECT jsonb_build_object('k', id, 'k', r, 'b', b) FROM T`,
  `SELECT jsonb_agg(jsonb_build_array(id, b, c) ORDER BY n) FROM T`,
  'SELECT * FROM (SELECT coalesce(s, r) AS o, b FROM T) q WHERE o = K',
  'SELECT * FROM C WHERE id IN (SELECT id FROM T WHERE r = K ORDER BY n LIMIT 2)',
  'SELECT * FROM C WHERE s IN (SELECT s FROM C WHERE r = K)',
  'SELECT id, b FROM T WHERE (id, a) IN ((K, N), (K, N))',
  'SELECT id, step FROM T, generate_series(1, b) step WHERE r = K',
  'SELECT id, o FROM T J (VALUES (1), (2)) given (o) ON o = a',
  'SELECT id, c FROM (SELECT id, b FROM T) x NATURAL J (SELECT id, c FROM T) y WHERE id = K',
  'SELECT id, (SELECT count(*) FROM (SELECT r, 1 FROM T) y WHERE r = id AND b = N) FROM T',
  'SELECT id, (SELECT b FROM T y WHERE y.r = x.id ORDER BY n LIMIT 1) FROM T x ORDER BY b, n LIMIT 2',
  'SELECT * FROM (SELECT id, b FROM T ORDER BY c, n LIMIT 3) s WHERE id = K',
  'SELECT * FROM (SELECT DISTINCT ON (b) id FROM T ORDER BY b, c, n) s',
  'SELECT x.id FROM T x, (SELECT count(*) FROM T WHERE b <> N HAVING count(*) > 3) s',
  'SELECT x.b, x.c FROM T x JOIN T y ON y.id = x.id WHERE y.a = N',
  'SELECT y.b, y.c FROM C x JOIN P y ON y.id = x.r',
  'SELECT sum(c), jsonb_agg(jsonb_build_array(id) ORDER BY n) FILTER (WHERE s IS NOT NULL) FROM T',
  'SELECT * FROM (SELECT id, sum(b) OVER () FROM T ORDER BY n LIMIT 1) s',
  'SELECT (SELECT sum(x.b)) FROM T x',
  'SELECT r, count(*) FROM T GROUP BY ROLLUP (r, b)',
];

/** Writes one random SELECT, whose result the data decides alone. A few are not valid SQL. */
export class StatementWriter {
  private readonly values: unknown[] = [];
  private aliases = 0;

  constructor(
    private readonly random: Random,
    private readonly schema: Schema,
  ) {}

  write(): Statement {
    const { sql, isOrdered } = this.chance(35)
      ? this.form()
      : this.select(this.random.pick([0, 1, 1, 1, 2]), [], false);
    const values: unknown[] = [];
    const literal = (value: unknown) => (Array.isArray(value) ? `'{${value.map((it) => `"${it}"`)}}'` : `'${value}'`);
    const text = sql.replace(/\$(\d+)/g, (_, at) => `$${values.push(this.values[at])}`);
    return { text, values, inline: sql.replace(/\$(\d+)/g, (_, at) => literal(this.values[at])), isOrdered };
  }

  private form(): { sql: string; isOrdered: boolean } {
    const { random, schema } = this;
    const child = random.pick(TABLES);
    const fillers: Record<string, () => string> = {
      T: () => random.pick(TABLES),
      C: () => child,
      P: () => schema.targets.get(`${child}.r`)!,
      K: () => this.constant({ sql: '', type: 'key' }),
      N: () => this.constant({ sql: '', type: 'int' }),
      J: () => random.pick(['JOIN', 'LEFT JOIN', 'LEFT JOIN', 'RIGHT JOIN']),
    };
    return { sql: random.pick(FORMS).replace(/\b[TCPKNJ]\b/g, (letter) => fillers[letter]!()), isOrdered: false };
  }

  private chance(percent: number): boolean {
    return this.random.below(100) < percent;
  }

  private term(terms: Term[], type?: Term['type']): Term {
    const fitting = terms.filter((term) => (type ? term.type === type : term.type !== 'json'));
    return fitting.length > 0 ? this.random.pick(fitting) : { sql: this.typed(type ?? 'int'), type: type ?? 'int' };
  }

  private typed(type: Term['type']): string {
    return type === 'key' ? `('${this.schema.key()}'::${this.schema.keyType})` : '(1 + 0)';
  }

  private raw({ type, origin }: Term): string | number {
    return type === 'key' ? this.schema.key() : this.random.below(origin?.endsWith('.u') ? 12 : 3);
  }

  private constant(term: Term): string {
    const value = this.raw(term);
    if (this.chance(50)) return `$${this.values.push(value) - 1}`;
    return typeof value === 'string' ? `'${value}'` : this.chance(5) ? `${value}.4::int` : `${value}`;
  }

  /** Mostly a reference and the key that it leads to. */
  private link(one: Term[], other: Term[]): string {
    const refers = (from: Term, to: Term) => `${this.schema.targets.get(from.origin ?? '')}.id` === to.origin;
    const pairs = one.flatMap((x) => other.filter((y) => refers(x, y) || refers(y, x)).map((y) => [x, y]));
    const type = this.chance(75) ? 'key' : 'int';
    const [x, y] =
      pairs.length > 0 && this.chance(75) ? this.random.pick(pairs) : [this.term(one, type), this.term(other, type)];
    const forth = `${x!.sql} = ${y!.sql}`;
    const back = pairs.map(([p, q]) => `${p!.sql} = ${q!.sql}`).filter((it) => it !== forth);
    return back.length > 0 && this.chance(15) ? `${forth} AND ${this.random.pick(back)}` : forth;
  }

  private condition(terms: Term[], depth: number): string {
    const { random } = this;
    const keys = terms.filter(({ origin }) => /\.(id|u)$/.test(origin ?? ''));
    const term = this.term(keys.length > 0 && this.chance(30) ? keys : terms);
    const equals = () => `${term.sql} = ${this.constant(term)}`;
    const nested = depth > 0 ? 2 : 0;
    const forms = {
      equals,
      list: () => `${term.sql} ${random.pick(['IN', 'IN', 'NOT IN'])} (${this.constant(term)}, ${this.constant(term)})`,
      any: () => `${term.sql} = ANY($${this.values.push([this.raw(term), this.raw(term)]) - 1})`,
      compare: () => `${term.sql} ${random.pick(['<', '<>', '>='])} ${this.constant(term)}`,
      isNull: () => `${term.sql} IS ${random.pick(['', 'NOT'])} NULL`,
      or: () => `(${equals()} OR ${this.chance(50) ? equals() : this.condition(terms, depth)})`,
      not: () => `NOT (${this.condition(terms, depth)})`,
      columns: () => `${term.sql} = ${this.term(terms, term.type).sql}`,
      exists: () => `${random.pick(['', '', 'NOT'])} EXISTS (${this.select(depth - 1, terms, false).sql})`,
      among: () => {
        const { sql } = this.select(depth - 1, this.chance(30) ? terms : [], false, [term.type]);
        return `${term.sql} ${random.pick(['IN', 'IN', 'IN', 'NOT IN', '<> ANY', '= ALL'])} (${sql})`;
      },
      scalar: () => `${term.sql} = ${this.scalar(term.type, terms, depth).sql}`,
    };
    const weights = { equals: 7, list: 2, any: 1, compare: 4, isNull: 2, or: 2, not: 1, columns: 1 };
    return forms[random.weighted({ ...weights, exists: nested, among: nested, scalar: nested / 2 })]();
  }

  private table(): From {
    const { random, schema } = this;
    const table = this.chance(6) ? 'v' : random.pick(TABLES);
    const name = this.chance(20) ? (schema.children.get(table) ?? table) : table;
    const alias = `x${++this.aliases}`;
    const terms = ['id', 'r', 's', 'u', 'a', 'b', 'c', 'g'].map((column, at): Term => ({
      sql: `${alias}.${column}`,
      type: at < 3 ? 'key' : 'int',
      origin: `${table}.${column}`,
    }));
    const identity = [`${alias}.${table === 'v' || schema.withoutKey.has(table) ? 'n' : 'id'}`];
    return { sql: `${this.chance(10) ? 'public.' : ''}${name} ${alias}`, terms, identity };
  }

  private item(depth: number, lateral: Term[]): From {
    if (depth === 0 || this.chance(55)) return this.table();
    const alias = `x${++this.aliases}`;
    const { sql, outputs, identity } = this.chance(8) ? this.recursive() : this.select(depth - 1, lateral, true);
    const terms = outputs.map((term, at) => ({ ...term, sql: `${alias}.o${at}` }));
    // The WITH query hides a table.
    const query = this.chance(20) && !sql.includes('t1') ? `WITH t1 AS (${sql}) SELECT * FROM t1` : sql;
    const prefix = lateral.length > 0 ? 'LATERAL ' : '';
    return { sql: `${prefix}(${query}) ${alias}`, terms, identity: identity.map((at) => terms[at]!.sql) };
  }

  private recursive(): Select {
    const table = this.random.pick(TABLES);
    const outputs = (['key', 'key', 'int'] as const).map((type) => ({ sql: '', type }));
    const sql = `WITH RECURSIVE up (o0, o1, o2, steps) AS (SELECT id, r, b, 0 FROM ${table} WHERE id = '${this.schema.key()}'
      UNION ALL SELECT p.id, p.r, p.b, steps + 1 FROM ${table} p JOIN up ON p.id = up.o1 WHERE steps < 2) SELECT o0, o1, o2 FROM up`;
    return { sql, outputs, identity: [0, 1, 2], isOrdered: false };
  }

  private from(depth: number, joins: number): From {
    let left = this.item(depth, []);
    for (let count = 0; count < joins; count++) {
      const kind = this.random.weighted({ LEFT: 12, INNER: 7, RIGHT: 2, FULL: 1 });
      const isLateral = (kind === 'LEFT' || kind === 'INNER') && this.chance(40);
      const isNested = this.chance(8);
      const right = isNested ? this.from(0, 1) : this.item(depth, isLateral ? left.terms : []);
      const terms = [...left.terms, ...right.terms];
      const link = right.sql.startsWith('LATERAL') && this.chance(80) ? 'true' : this.link(left.terms, right.terms);
      const on = `ON ${link}${this.chance(25) ? ` AND ${this.condition(terms, 0)}` : ''}`;
      const using = count === 0 && !/[()]|JOIN/.test(left.sql + right.sql) && this.chance(6) ? 'USING (r)' : undefined;
      const sql = `${left.sql} ${kind} JOIN ${isNested ? `(${right.sql})` : right.sql} ${using ?? on}`;
      const merged: Term[] = using && joins === 1 ? Array(4).fill({ sql: 'r', type: 'key' }) : [];
      left = { sql, terms: [...terms, ...merged], identity: [...left.identity, ...right.identity] };
    }
    return left;
  }

  /** A subquery of one value. */
  private scalar(type: Term['type'], outer: Term[], depth: number): Term {
    const from = this.from(depth - 1, this.random.pick([0, 0, 1]));
    const isCorrelated = outer.length > 0 && this.chance(85);
    const rest = `FROM ${from.sql} WHERE ${isCorrelated ? this.link(from.terms, outer) : this.condition(from.terms, 0)}`;
    if (type !== 'key' && this.chance(65)) return { sql: `(SELECT ${this.aggregate(type, from).sql} ${rest})`, type };
    const value = type === 'json' ? this.json(from.terms) : this.term(this.chance(15) ? outer : from.terms, type).sql;
    return { sql: `(SELECT ${value} ${rest} ORDER BY ${from.identity} LIMIT 1)`, type };
  }

  private json(terms: Term[]): string {
    const members = this.some(terms).map(({ sql }) => sql);
    const keyOf = (at: number) => (this.chance(10) ? 'same' : `m${at}`);
    if (this.chance(15) && terms[0]!.origin) return `to_jsonb(${terms[0]!.sql.split('.')[0]})`;
    if (this.chance(50)) return `jsonb_build_array(${members})`;
    return `jsonb_build_object(${members.map((sql, at) => `'${keyOf(at)}', ${sql}`)})`;
  }

  private aggregate(type: 'int' | 'json', { terms, identity }: From): Term {
    const test = this.chance(50) ? `${this.term(terms).sql} IS NOT NULL` : this.condition(terms, 0);
    const filter = this.chance(25) ? ` FILTER (WHERE ${test})` : '';
    const { sql } = this.term(terms, 'int');
    if (type === 'json')
      return { sql: `coalesce(jsonb_agg(${this.json(terms)} ORDER BY ${identity})${filter}, '[]')`, type };
    const call = this.random.pick([
      'count(*)',
      `sum(${sql})`,
      `max(${sql})`,
      `count(DISTINCT ${this.term(terms).sql})`,
    ]);
    return { sql: `(${call}${filter})::int`, type };
  }

  /** Some of the terms, with a liking for primary keys. */
  private some(terms: Term[]): Term[] {
    const found = terms.filter(({ origin, type }) => this.chance(origin?.endsWith('.id') || type === 'json' ? 65 : 28));
    return found.length > 0 ? found : [this.term(terms)];
  }

  private expression({ terms, identity }: From, outer: Term[], depth: number): Term {
    const int = () => this.term(terms, 'int').sql;
    const nested = depth > 0 ? 5 : 0;
    const forms = {
      sum: (): Term => ({ sql: `(${int()} + ${int()})`, type: 'int' }),
      either: (): Term => ({
        sql: `coalesce(${this.term(terms, 'key').sql}, ${this.term(terms, 'key').sql})`,
        type: 'key',
      }),
      json: (): Term => ({ sql: this.json(terms), type: 'json' }),
      call: (): Term => ({ sql: `f(${int()})`, type: 'int' }),
      window: (): Term => {
        const over = this.random.pick(['', `PARTITION BY ${this.term(terms).sql}`, `ORDER BY ${identity}`]);
        return { sql: `(${this.random.pick(['count(*)', `sum(${int()})`])} OVER (${over}))::int`, type: 'int' };
      },
      outer: () => this.term(outer),
      scalar: () => this.scalar(this.random.pick(['int', 'int', 'json', 'json', 'key'] as const), terms, depth),
      exists: (): Term => ({ sql: `(${this.condition(terms, depth)})::int`, type: 'int' }),
    };
    const weights = { sum: 1, either: 1, json: 1, call: 0.5, window: 2, outer: outer.length > 0 ? 3 : 0 };
    return forms[this.random.weighted({ ...weights, scalar: nested, exists: nested / 5 })]();
  }

  /** With `types`, it has just those outputs. With `isSource`, its outputs include its identity. */
  private select(depth: number, outer: Term[], isSource: boolean, types?: Term['type'][]): Select {
    const { random } = this;
    if (!types && this.chance(6)) return this.setOperation(depth, outer);
    const from = this.from(depth, random.pick(this.aliases === 0 ? [0, 1, 1, 1, 2, 2] : [0, 0, 0, 1]));
    const { terms } = from;
    const conditions = Array.from({ length: random.pick([0, 0, 1, 1, 2]) }, () => this.condition(terms, depth));
    if (outer.length > 0 && this.chance(90)) conditions.splice(0, 1, this.link(terms, outer));
    const mode = types
      ? 'plain'
      : random.weighted({ plain: 12, group: 4, total: 2, distinct: 1.5, first: 1, set: 0.5 });
    const total = () => this.aggregate(this.chance(30) ? 'json' : 'int', from);
    const plain = terms.filter(({ type }) => type !== 'json');

    let outputs = types?.map((type) => this.term(terms, type)) ?? this.some(terms);
    let [identity, sortable, head, tail] = [from.identity, plain, '', ''];
    if (mode === 'group') {
      const keys = this.chance(50) ? [this.term(plain.slice(0, 2))] : this.some(plain).slice(0, 3);
      outputs = [...keys.filter(() => this.chance(80)), total()];
      [identity, sortable] = [keys.map(({ sql }) => sql), [...keys, this.aggregate('int', from)]];
      tail = ` GROUP BY ${identity}${this.chance(20) ? ` HAVING ${this.aggregate('int', from).sql} > 1` : ''}`;
    } else if (mode === 'total') {
      [outputs, identity, sortable] = [[total()], [], []];
      tail = this.chance(25) ? ' HAVING count(*) > 1' : '';
    } else if (mode === 'distinct') {
      outputs = this.some(plain).slice(0, 3);
      [identity, sortable, head] = [outputs.map(({ sql }) => sql), outputs, 'DISTINCT'];
    } else if (mode === 'set') {
      outputs.push({ sql: `generate_series(1, ${this.term(terms, 'int').sql})`, type: 'int' });
      identity = [...identity, outputs.at(-1)!.sql];
    } else if (!types && this.chance(55)) outputs.push(this.expression(from, outer, depth));

    const sorting = sortable.length > 0 && this.chance(60) ? [this.term(sortable).sql] : [];
    if (mode === 'first') head = `DISTINCT ON (${sorting[sorting.push(this.term(plain).sql) - 1]})`;
    const isPaged = this.chance(35) && identity.length > 0;
    const isOrdered = identity.length > 0 && (isPaged || mode === 'first' || this.chance(25));
    const first = outputs.length;
    if (isSource) outputs = [...outputs, ...identity.map((sql): Term => ({ sql, type: 'json' }))];
    const nameOf = (sql: string) => {
      const at = outputs.findIndex((output) => output.sql === sql);
      return at < 0 || this.chance(60) ? sql : this.chance(50) ? `o${at}` : `${at + 1}`;
    };
    const order = [...sorting.reverse(), ...identity].map((sql) => `${nameOf(sql)}${random.pick(['', ' DESC'])}`);
    const page = isPaged ? ` LIMIT ${random.pick([1, 2, 3])}${random.pick(['', ' OFFSET 1', ' OFFSET 2'])}` : '';
    const where = conditions.length > 0 ? ` WHERE ${conditions.join(' AND ')}` : '';
    const sql = `SELECT ${head} ${outputs.map(({ sql }, at) => `${sql} AS o${at}`)} FROM ${from.sql}${where}${tail}`;
    return {
      sql: `${sql}${isOrdered ? ` ORDER BY ${order}` : ''}${page}`,
      outputs,
      identity: identity.map((_, at) => first + at),
      isOrdered,
    };
  }

  private setOperation(depth: number, outer: Term[]): Select {
    const types = ['key', 'int'] as Term['type'][];
    const [left, right] = [0, 1].map(() => this.select(Math.max(0, depth - 1), outer, false, types).sql);
    const sql = `(${left}) ${this.random.pick(['UNION', 'UNION ALL', 'INTERSECT', 'EXCEPT'])} (${right})`;
    const isOrdered = this.chance(30);
    const outputs = types.map((type) => ({ sql: '', type }));
    return { sql: isOrdered ? `${sql} ORDER BY 2, 1 LIMIT 2` : sql, outputs, identity: [0, 1], isOrdered };
  }
}
