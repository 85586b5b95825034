const takenBySink = new WeakMap<object, Set<string>>();

/** The value of the `cache` label, held by one app until it closes. */
interface CacheLabel {
  readonly value: string;
  release(): void;
}

/** Keeps apart the series of apps that report to one registry or meter: a second `shop` becomes `shop-2`. */
export function claimCacheLabel(sink: object, wanted = 'default'): CacheLabel {
  const taken = takenBySink.get(sink) ?? new Set<string>();
  takenBySink.set(sink, taken);
  let value = wanted;
  for (let ordinal = 2; taken.has(value); ordinal++) value = `${wanted}-${ordinal}`;
  taken.add(value);
  return { value, release: () => void taken.delete(value) };
}
