/** The Bloom filter of every product id. */
export const PRODUCT_IDS = 'products';

/** The key of a product's own page. */
export const productKey = (id: number): string => `product:${id}`;
