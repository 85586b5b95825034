const list = (length, item) => Array.from({ length }, (_, index) => item(index));

/** Text that is stored whole, as a driver's is. V8 keeps the result of `repeat` as a small tree of shared pieces. */
const text = (piece, length) => Buffer.alloc(2 * length, piece, 'utf16le').toString('utf16le');
const latin = (length) => Buffer.alloc(length, 'waxed canvas ').toString('latin1');
const pairs = (length) => list(length, (n) => [n, n + 1]);

/** Values whose heap is hard to tell from the length of their text. `make` is given the key. */
export const SHAPES = {
  text: { title: 'Long text', make: () => latin(50_000) },
  'two-byte': { title: 'Two-byte text', make: () => text('帆布の鞄', 25_000) },
  'one-wide': { title: 'Long text with one two-byte character', make: () => text(`${latin(49_999)}€`, 50_000) },
  slice: { title: 'A short slice of a long text', make: () => latin(100_000).slice(0, 4000) },
  arrays: { title: 'Many small arrays', make: () => pairs(1000) },
  'text-arrays': { title: 'Long text, then many small arrays', make: () => [latin(20_000), pairs(1000)] },
  objects: { title: 'Many empty objects', make: () => list(1000, () => ({})) },
  names: {
    title: 'Objects that share no property names',
    make: (key) => list(200, (n) => ({ [`${key}-${n}`]: n })),
  },
  fractions: { title: 'Rows of fractions', make: () => list(500, (n) => ({ x: n + 0.5, y: n + 0.25 })) },
  dates: { title: 'Many Dates', make: () => list(500, (n) => new Date(n)) },
  maps: { title: 'Many small Maps and Sets', make: () => list(200, (n) => new Map([[n, new Set([n])]])) },
  buffers: { title: 'Many small Buffers', make: () => list(200, (n) => Buffer.alloc(8, n)) },
  number: { title: 'One number', make: () => 1 },
};
