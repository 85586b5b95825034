/** How often the body of each cached method ran. The difference between the two apps is what the cache spared. */
export const runs: Record<string, number> = {};

/** Counts a run. A batch counts once for each id. */
export function ran(name: string, times = 1): void {
  runs[name] = (runs[name] ?? 0) + times;
}
