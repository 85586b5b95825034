/** The options of a public route. */
export const PUBLIC = { scope: 'public' } as const;

/** Those of an edge route. nestjs-cls always adds a global guard. */
export const EDGE = { ...PUBLIC, edge: { skipGuards: true } } as const;
