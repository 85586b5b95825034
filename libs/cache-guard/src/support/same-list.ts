/** Whether two lists have the same items, in the same order. */
export function isSameList(these: readonly unknown[], those: readonly unknown[]): boolean {
  if (these === those) return true;
  if (these.length !== those.length) return false;
  for (let index = 0; index < these.length; index++) if (these[index] !== those[index]) return false;
  return true;
}
