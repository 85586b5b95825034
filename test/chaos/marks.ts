// A mark is one more key or tag in an invalidation. It names the write, so that other instances can say when they heard.

/** A key or tag, and the mark of the write that invalidates it. */
export const withMark = (name: string, write: number): string[] => [name, `mark ${write} ${name}`];

/** The writes that a message holds. A mark counts only beside its key or tag, which could travel in another. */
export function markedWrites(names: string[]): number[] {
  const words = names.map((name) => name.split(' '));
  return words.filter(([word, , marked]) => word === 'mark' && names.includes(marked!)).map(([, id]) => Number(id));
}
