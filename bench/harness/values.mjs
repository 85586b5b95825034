import { SHAPES } from './shapes.mjs';

const DESCRIPTION =
  'A hard-wearing everyday backpack in waxed canvas, with a padded sleeve for a 15-inch laptop, two side pockets, ' +
  'a zipped inner pocket and adjustable straps. It keeps its shape when empty, and sheds light rain without a cover.';

class Product {}

function product(sku, id = 4217) {
  return {
    sku,
    id,
    name: 'Waxed canvas backpack, 22 litres',
    description: DESCRIPTION,
    price: 89.95,
    currency: 'EUR',
    barcode: '4006381333931',
    weight: 0.9,
    stock: 142,
    active: true,
    category: { id: 12, name: 'Bags and luggage', slug: 'bags-and-luggage' },
    tags: ['canvas', 'laptop', 'commuting', 'water-resistant'],
    images: ['/images/products/backpack-22-front.jpg', '/images/products/backpack-22-side.jpg'],
    rating: { average: 4.6, count: 318 },
    createdAt: '2024-03-11T09:30:00.000Z',
    updatedAt: '2025-01-20T16:45:12.000Z',
  };
}

function entity(sku, id) {
  const row = product(sku, id);
  return Object.assign(new Product(), row, { createdAt: new Date(row.createdAt), updatedAt: new Date(row.updatedAt) });
}

function page(length, item) {
  return (sku) => ({ sku, items: Array.from({ length }, (_, index) => item(`item-${index}`, index)) });
}

/** What loaders return. Each value carries its key as `sku`, so that every answer can be checked. */
export const VALUES = {
  tiny: (sku) => ({ sku, id: 4217, name: 'Waxed canvas backpack', price: 89.95, stock: 142, active: true }),
  small: (sku) => product(sku),
  large: page(50, product),
  huge: page(1350, product),
  entity: (sku) => entity(sku),
  entities: page(50, entity),
  ...Object.fromEntries(Object.entries(SHAPES).map(([name, { make }]) => [name, (sku) => ({ sku, data: make(sku) })])),
};

/** Stands in for the database: answers at once, and counts what it is asked for. */
export function createSource(make) {
  const source = {
    loads: 0,
    make,
    async load(key) {
      source.loads++;
      return make(key);
    },
    async loadMany(keys) {
      source.loads += keys.length;
      return keys.map((key) => make(key));
    },
  };
  return source;
}
