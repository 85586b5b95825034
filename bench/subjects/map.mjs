/** An awaited read of a Map, with no expiry and no bound: the least that any cache can cost. */
export function open(_settings, source) {
  const values = new Map();
  const load = async (key) => values.set(key, await source.load(key)).get(key);
  return { read: async (key) => values.get(key) ?? load(key) };
}
