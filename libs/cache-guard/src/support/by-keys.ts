/** A function of an object's keys. `derive` runs only if they differ from those of the last call, in name or order. */
export function byKeys<T>(derive: (keys: readonly string[]) => T): (holder: object) => T {
  let last = { keys: [] as string[], result: derive([]) };
  return (holder) => {
    const keys = Object.keys(holder);
    const known = last.keys;
    if (keys.length !== known.length || keys.some((key, at) => key !== known[at]))
      last = { keys, result: derive(keys) };
    return last.result;
  };
}
