const upTo = (count: number) => Array.from({ length: count }, (_, index) => index + 1);

/** What exists when the app starts. Every tenant has the same ids, with rows of its own. */
export const WORLD = {
  tenants: ['acme', 'globex'],
  users: upTo(3),
  products: upTo(6),
  categories: ['tools', 'toys'],
  coupon: '7d444840-9dc0-41d1-b245-5ffdce74fad2',
};
