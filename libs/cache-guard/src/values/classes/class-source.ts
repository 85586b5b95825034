import { isDeepStrictEqual } from 'node:util';
import { sourceOf } from '../../support/objects.js';

// What the source of a class says about its instances: their fields, and whether they have state outside those.

const PRIVATE_ACCESS = /(?<=\.)#[\p{ID_Start}$_][\p{ID_Continue}$]*|#[\p{ID_Start}$_][\p{ID_Continue}$]*(?= in )/gu;
const STATIC_PRIVATE = /\bstatic\s+(?:(?:async|get|set)\s+)?\*?\s*(#[\p{ID_Continue}$]+)/gu;
// What TypeScript, Babel, SWC and esbuild turn #private into for older targets, and a WeakMap used by hand.
const WEAK_MAP_STATE = /_class_?private_?(?:field|method)|__private(?:Get|Add|Method)|\.(?:get|has)\(this\)/i;
// A field of what a function has for the instance, as in `internal(this).name` or `{ name } = internal(this)`.
// With a rest, as in `{ password, ...shown } = instanceToPlain(this)`, the function has made a copy.
const LOOKED_UP_FIELD =
  /(?:(?<![.\w$])[\w$]+|\))\(this\)\.(?!constructor\b)[\w$]+(?![\w$(])|\}(?<!\.\.\.[\w$]+\s*\})\s*=\s*[\w$]+\(this\)/;
// The same once a minifier has renamed the helpers, or where the methods lie outside the source, as in ES5.
const WEAK_MAP_SETUP =
  /\.set\(_?this,[^,()]*(?:\([^()]*\))?\)|\(this,\s*[\w$]+,\s*"f"\)|(?<!defineProperty)\(this,\s*[\w$]+,\s*\{\s*writable:/;

const NAME = String.raw`[\p{ID_Start}$_][\p{ID_Continue}$]*`;
const COMMENT_OR_STRING = /\/\/.*|\/\*[^]*?\*\/|(["'`])(?:\\[^]|(?!\1)[^\\])*\1/g;
const ASSIGNED = new RegExp(String.raw`\b_?this\.(${NAME})\s*=(?!=)`, 'gu');
// What compilers turn a class field into for targets that have none.
const DEFINED = new RegExp(String.raw`(?:define_?Property|publicField)\(_?this,\s*["'](${NAME})["']`, 'giu');
const CLASS_FIELD = new RegExp(String.raw`(?<=^|;)[ \t]*(${NAME})[ \t]*(?=[;=]|$)`, 'gmu');

/** `this` as a whole, in the hands of other code or of a variable. */
const HANDS_OUT_THIS = /(?<!\breturn\s*|\.\.\.|[.\w$])this\b(?!\s*(?:\??\.|\[))/;
/** The methods that take no argument and change nothing, by convention. */
const CONVERSIONS = new Set<unknown>(['toJSON', 'toString', 'valueOf']);
const THREW = Symbol('threw');

/** A getter or method, as its class holds it. */
export interface Member {
  readonly name: string | symbol;
  readonly run: (this: object) => unknown;
  readonly source: string;
  readonly isGetter: boolean;
}

/** Whether the instances of a class with this source have state that no copy of their fields can carry. */
export function hasPrivateState(source: string): boolean {
  const statics = new Set(Array.from(source.matchAll(STATIC_PRIVATE), ([, name]) => name));
  if ([WEAK_MAP_STATE, WEAK_MAP_SETUP, LOOKED_UP_FIELD].some((pattern) => pattern.test(source))) return true;
  return [...source.matchAll(PRIVATE_ACCESS)].some(([name]) => !statics.has(name));
}

/** The fields that the source of a class declares, or assigns to `this`. One that it overlooks costs only a load. */
export function declaredFieldsOf(source: string): string[] {
  const code = source.replace(COMMENT_OR_STRING, (_, quote) => (quote ? '""' : ' '));
  const body = /^class\b/.test(code) ? topLevelOf(code) : '';
  return [...source.matchAll(DEFINED), ...code.matchAll(ASSIGNED), ...body.matchAll(CLASS_FIELD)].map(
    ([, name]) => name!,
  );
}

/** The body of a class without what lies in brackets, where a local variable would look like a field. */
function topLevelOf(code: string): string {
  let body = '';
  let depth = 0;
  for (const [token] of code.matchAll(/[()[\]{}]|[^()[\]{}]+/g)) {
    if ('([{'.includes(token)) {
      // The last bracket to open at the top is the body's; any before it are part of `extends`.
      body = ++depth === 1 ? '' : depth === 2 ? `${body}()` : body;
    } else if (')]}'.includes(token)) {
      if (--depth === 1 && token === '}') body += ';';
    } else if (depth === 1) body += token;
  }
  return body;
}

/** The getters and methods on these prototypes, with those that were added outside a class's body. */
export function membersOf(prototypes: readonly object[]): Member[] {
  return prototypes.flatMap((prototype) =>
    Reflect.ownKeys(prototype).flatMap((name) => {
      const { get, value } = Object.getOwnPropertyDescriptor(prototype, name) as { get?: unknown; value?: unknown };
      const run = get ?? value;
      if (name === 'constructor' || typeof run !== 'function') return [];
      return { name, run: run as Member['run'], source: sourceOf(run), isGetter: run === get };
    }),
  );
}

/** The getters and conversions that could look up state by their instance, themselves or through other members. */
export function suspectsAmong(members: readonly Member[]): Member[] {
  const suspects = new Set(members.filter(({ source }) => HANDS_OUT_THIS.test(source)));
  // The loop also visits the members that it adds.
  for (const { name } of suspects) {
    const use = typeof name === 'string' ? `this.${name}` : 'this[';
    for (const member of members) if (member.source.includes(use)) suspects.add(member);
  }
  return [...suspects].filter(({ isGetter, name }) => isGetter || CONVERSIONS.has(name));
}

/** Whether the member tells the instance from a copy of its fields. Then its state is elsewhere, as in a WeakMap. */
export function tellsFromCopy(member: Member, instance: object): boolean {
  const copy = copyOf(instance);
  const ofCopy = resultOf(member, copy);
  // One that starts work or keeps its result in a field is not run on the app's own object.
  if (ofCopy instanceof Promise || !isDeepStrictEqual(Reflect.ownKeys(copy), Reflect.ownKeys(instance))) return false;
  const before = resultOf(member, instance);
  if (typeof before === 'function' || isDeepStrictEqual(before, ofCopy)) return false;
  // It may differ by itself, as the time does.
  const [between, after] = [resultOf(member, copyOf(instance)), resultOf(member, instance)];
  return !isDeepStrictEqual(between, after) && (isDeepStrictEqual(before, after) || between === THREW);
}

function copyOf(instance: object): object {
  return Object.create(Object.getPrototypeOf(instance) as object, Object.getOwnPropertyDescriptors(instance)) as object;
}

function resultOf({ run }: Member, instance: object): unknown {
  try {
    const result = run.call(instance);
    if (result instanceof Promise) result.catch(() => undefined);
    return result;
  } catch {
    return THREW;
  }
}
