/** The text of a tenant's or a user's id; `undefined` for a value that is none, whose text could be anybody's. */
export function ownerText(value: unknown): string | undefined {
  if (typeof value === 'string') return value;
  if (typeof value === 'bigint' || Number.isFinite(value)) return String(value);
  const { toHexString } = (value ?? {}) as { toHexString?: unknown };
  return typeof toHexString === 'function' ? String(toHexString.call(value)) : undefined;
}
