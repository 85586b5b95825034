import type { Random } from '../chaos/random.js';
import { WORLD } from './app/world.js';

/** A request, before a visitor's headers are added. */
export interface Call {
  method: string;
  path: string;
  body?: object;
}

/** A write, and a path whose answer it changes, which its visitor reads next. */
export type Write = Call & { changes: string };

const user = (random: Random) => random.pick(WORLD.users);
const category = (random: Random) => random.pick(WORLD.categories);
const slug = (random: Random) => random.pick(['todo', 'ideas']);
const number = (random: Random) => 100 + random.below(1_000_000);
// The last does not exist until somebody puts it.
const product = (random: Random) => 1 + random.below(WORLD.products.length + 1);

/** Paths with ids that exist, or at times do. To test another route, add it here. */
export const READS = {
  product: (random) => `/products/${product(random)}`,
  prices: (random) => `/products/prices?ids=${[product(random), product(random), product(random)]}`,
  user: (random) => `/users/${user(random)}`,
  productPage: (random) => `/shop/products/${product(random)}`,
  category: (random) => `/shop/categories/${category(random)}`,
  catalogue: (random) => `/shop/catalogue?page=${random.below(2)}`,
  coupon: () => `/shop/coupons/${WORLD.coupon}`,
  welcome: () => '/shop/welcome',
  me: () => '/account/me',
  cart: () => '/account/cart',
  note: (random) => `/notes/${slug(random)}`,
  profile: () => '/my/profile',
  language: () => '/my/language',
  address: () => '/my/address',
  device: () => '/my/device',
  campaign: () => '/my/campaign',
} satisfies Record<string, (random: Random) => string>;

/** Paths with ids that are missing or malformed, by the read whose route they go to. */
export const BAD_READS = {
  product: (random) => `/products/${number(random)}`,
  prices: (random) => `/products/prices?ids=${[number(random), product(random)]}`,
  user: (random) => `/users/${random.pick([number(random), 'undefined'])}`,
  productPage: (random) => `/shop/products/${random.pick(['', 'x'])}${number(random)}`,
  catalogue: (random) => `/shop/catalogue?page=p${number(random)}`,
  coupon: (random) => `/shop/coupons/${random.pick([number(random), WORLD.coupon.replace('7', '0')])}`,
  note: (random) => `/notes/n${number(random)}`,
} satisfies Partial<Record<keyof typeof READS, (random: Random) => string>>;

function toProduct(random: Random, method: string, body?: object): Write {
  const id = product(random);
  const changes = random.pick([`/shop/products/${id}`, READS.category(random), READS.catalogue(random)]);
  return { method, path: `/products/${id}`, body, changes };
}

function toNote(random: Random, method: string, body?: object): Write {
  const path = READS.note(random);
  return { method, path, body, changes: path };
}

function toAccount(method: string, path: string, body?: object, changes = '/account/me'): Write {
  return { method, path: `/account/${path}`, body, changes };
}

/** Writes to the database and to the session. */
export const WRITES = {
  reprice: (random) => toProduct(random, 'PATCH', { price: number(random) }),
  putProduct: (random) => toProduct(random, 'PUT', { category: category(random), price: number(random) }),
  deleteProduct: (random) => toProduct(random, 'DELETE'),
  rename(random) {
    const path = READS.user(random);
    return { method: 'PATCH', path, body: { name: `user ${number(random)}` }, changes: path };
  },
  createNote(random) {
    const body = { slug: slug(random), text: `note ${number(random)}` };
    return { method: 'POST', path: '/notes', body, changes: `/notes/${body.slug}` };
  },
  writeNote: (random) => toNote(random, 'POST', { text: `note ${number(random)}` }),
  deleteNote: (random) => toNote(random, 'DELETE'),
  addToCart: (random) => toAccount('POST', 'cart-items', { id: product(random) }, '/account/cart'),
  signIn: (random) => toAccount('POST', 'sign-in', { id: user(random) }),
  signOut: () => toAccount('POST', 'sign-out'),
  endSession: () => toAccount('DELETE', 'session'),
} satisfies Record<string, (random: Random) => Write>;

/** What a run sends. A name that is listed twice is sent twice as often. */
export interface Traffic {
  reads: (keyof typeof READS)[];
  writes: (keyof typeof WRITES)[];
  /** Whether some ids are bad, singly and in bursts on one route. */
  badIds: boolean;
  /** Whether requests carry what proxies and analytics add. */
  noise: boolean;
}

/** All that there is. */
export const EVERYTHING: Traffic = {
  reads: Object.keys(READS) as Traffic['reads'],
  writes: [...(Object.keys(WRITES) as Traffic['writes']), 'signIn', 'signIn', 'signIn', 'putProduct'],
  badIds: true,
  noise: true,
};
