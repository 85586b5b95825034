import { isDeepStrictEqual } from 'node:util';

// The stored form of a value, described in docs/reference/storage-format.md. Later releases must go on reading it.

/** Starts the text of a value that holds tagged nodes, and the name of each tag. No JSON text starts with it. */
export const MARK = '~';

/** The tags, apart from those of the built-in leaves. A tagged node is an array whose first item is its tag. */
export const TAG = {
  undefined: '~undefined',
  number: '~number',
  bigint: '~bigint',
  date: '~Date',
  map: '~Map',
  set: '~Set',
  array: '~Array',
  error: '~Error',
  class: '~class',
  custom: '~custom',
  adapted: '~adapted',
  reference: '~ref',
} as const;

/** The stamp of a class that has nothing to stamp, and of every class until the text gives it another. */
export const NO_STAMP = '';

const ERROR_FIELDS = new Set(['message', 'cause', 'errors']);
const INDEX = /^\d+$/;

/** How many objects may lie one inside another. */
export const MAX_DEPTH = 200;

/** Whether an array reads as a tagged node. */
export function isTagged(array: readonly unknown[]): boolean {
  const first = array[0];
  return typeof first === 'string' && first[0] === MARK;
}

/** The fields in the state of an instance that come from its class, and not from Error or Array. */
export function fieldsOf(state: object): string[] {
  if (!Array.isArray(state)) return Object.keys(state);
  if (state[0] === TAG.error) return Object.keys(state[2]).filter((key) => !ERROR_FIELDS.has(key));
  return state[0] === TAG.array ? Object.keys(state[2]).filter((key) => !INDEX.test(key)) : [];
}

/** A built-in class whose whole state fits in one string, and which freezing cannot protect. */
export interface Leaf<T extends object = object> {
  write(value: T): string;
  read(text: string): T;
  clone(value: T): T;
  /** Whether properties were added to the value. They would be lost. */
  hasFields(value: T): boolean;
}

type View = NodeJS.TypedArray;

const bytesOf = (view: View): Buffer => Buffer.from(view.buffer, view.byteOffset, view.byteLength);
// A small Buffer is a window on a pool, so its bytes move to memory of their own.
const memoryOf = (base64: string): ArrayBuffer => new Uint8Array(Buffer.from(base64, 'base64')).buffer;

function viewLeaf(over: (memory: ArrayBuffer) => View, clone = (view: View): View => view.slice()): Leaf<View> {
  return {
    write: (view) => bytesOf(view).toString('base64'),
    read: (text) => over(memoryOf(text)),
    clone,
    // Listing the keys would make a string of every index.
    hasFields: (view) => !isDeepStrictEqual(view, view.subarray()),
  };
}

const arrayBuffer: Leaf<ArrayBuffer> = {
  write: (memory) => Buffer.from(memory).toString('base64'),
  read: memoryOf,
  clone: (memory) => memory.slice(0),
  hasFields: (memory) => Reflect.ownKeys(memory).length > 0,
};

const regExp: Leaf<RegExp> = {
  write: ({ lastIndex, flags, source }) => `${lastIndex}/${flags}/${source}`,
  read(text) {
    const [lastIndex, flags, ...source] = text.split('/');
    return Object.assign(new RegExp(source.join('/'), flags), { lastIndex: Number(lastIndex) });
  },
  clone: (pattern) => Object.assign(new RegExp(pattern), { lastIndex: pattern.lastIndex }),
  hasFields: (pattern) => Reflect.ownKeys(pattern).length > 1,
};

const url: Leaf<URL> = {
  write: ({ href }) => href,
  read: (href) => new URL(href),
  clone: ({ href }) => new URL(href),
  hasFields: (address) => Object.keys(address).length > 0,
};

const TYPED_ARRAYS: (new (memory: ArrayBuffer) => View)[] = [
  Int8Array,
  Uint8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
];

/** The leaves by class name, which is also their tag. */
export const LEAVES: ReadonlyMap<string, Leaf> = new Map<string, Leaf>([
  ['ArrayBuffer', arrayBuffer],
  ['RegExp', regExp],
  ['URL', url],
  [
    'Buffer',
    viewLeaf(
      (memory) => Buffer.from(memory),
      (buffer) => Buffer.from(buffer as Buffer),
    ),
  ],
  ...TYPED_ARRAYS.map((type): [string, Leaf] => [type.name, viewLeaf((memory) => new type(memory))]),
]);
