/** The Bloom filter of every product id. */
export const PRODUCT_IDS = 'products';

/** The tag of every list and search, since any change to a product may alter any of them. */
export const LISTS_TAG = 'product-lists';

/** The key of a product's own page. */
export const productKey = (id: number): string => `product:${id}`;

/** The tag of all that is cached about one product: its page, its summary, its stock, or that it is missing. */
export const productTag = (id: number): string => `product:${id}`;
