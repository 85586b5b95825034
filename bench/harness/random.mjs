/** Numbers between 0 and 1, the same in every run. */
export function seededRandom() {
  let seed = 1;
  return () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
}

/** Draws ranks below `count`, the low ones most often. */
export function zipf(count, skew, random = seededRandom()) {
  let total = 0;
  const bounds = Float64Array.from({ length: count }, (_, rank) => (total += (rank + 1) ** -skew));
  return () => {
    const point = random() * total;
    let [low, high] = [0, count - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (bounds[middle] < point) low = middle + 1;
      else high = middle;
    }
    return low;
  };
}
