/** The id of a tenant, a locale or a caller. The object is an ObjectId. */
export type OwnerId = string | number | bigint | { toHexString(): string };

/** The text of a tenant's or caller's id: a string, a finite number, a BigInt or an ObjectId. Else `undefined`. */
export function ownerText(value: unknown): string | undefined {
  if (typeof value === 'string') return value;
  if (typeof value === 'bigint' || Number.isFinite(value)) return String(value);
  if (typeof value !== 'object' || value === null) return undefined;
  const id = value as { toHexString?: () => string };
  return typeof id.toHexString === 'function' ? id.toHexString() : undefined;
}
