/** The value that the given fraction of values does not exceed; 0 if there are none. */
export function percentile(values: readonly number[], fraction: number): number {
  const sorted = Float64Array.from(values).sort();
  return sorted[Math.max(0, Math.ceil(sorted.length * fraction) - 1)] ?? 0;
}

/** The most times, in milliseconds, that fall within any one second. */
export function peakPerSecond(times: readonly number[]): number {
  const sorted = Float64Array.from(times).sort();
  let first = 0;
  return sorted.reduce((peak, time, index) => {
    while (time - (sorted[first] as number) >= 1000) first++;
    return Math.max(peak, index - first + 1);
  }, 0);
}
