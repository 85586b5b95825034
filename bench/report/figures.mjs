import { SUBJECTS } from '../subjects/index.mjs';

/** The middle of some numbers. */
export function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** The median of one field over a subject's rounds. */
export const medianOf = (rounds, field) => median(rounds.map((round) => round[field]));

/** Three significant digits. */
export const figure = (number) => number.toLocaleString('en', { maximumSignificantDigits: 3 });

/** A ratio, rounded down so that a miss never reads as its target. */
export function times(ratio) {
  if (ratio < 0.1) return `${ratio.toPrecision(1)}x`;
  return ratio < 100 ? `${(Math.floor(ratio * 100) / 100).toFixed(2)}x` : `${Math.floor(ratio).toLocaleString('en')}x`;
}

/** The median over the rounds of one subject's `field` over another's. */
export const ratioOf = (theirs, ours, field = 'cpuUs') =>
  median(theirs.map((round, index) => round[field] / ours[index][field]));

/**
 * Ours against the fastest of `peers` that ran, by default of all the rivals. `ratio` is the median over the rounds of
 * its `field` over ours, so above 1 we lead. Undefined if either side did not run.
 */
export function compare(results, peers, field = 'cpuUs', chosen) {
  const subjects = Object.keys(results);
  const ours = subjects.find((subject) => (chosen ? subject === chosen : SUBJECTS[subject].ours));
  const cost = (subject) => medianOf(results[subject], field);
  const [peer] = subjects
    .filter((subject) => peers?.includes(subject) ?? (subject !== ours && !SUBJECTS[subject].floor))
    .sort((a, b) => cost(a) - cost(b));
  if (!ours || !peer) return undefined;
  const ratio = ratioOf(results[peer], results[ours], field);
  return { peer, ratio, ours: cost(ours), theirs: cost(peer) };
}

/** A figure of ours that has an upper limit. `addedCpuUs` is what we add to the same app with no cache, round by round. */
export function limitedFigure(results, field) {
  if (field !== 'addedCpuUs') return results.ours && medianOf(results.ours, field);
  const [ours, bare] = [results['ours (route)'], results['no cache (route)']];
  return ours && bare && median(ours.map((round, index) => round.cpuUs - bare[index].cpuUs));
}

/** One comparison for each target of these runs. */
export function targetsOf(runs) {
  return runs.flatMap(({ scenario, results }) =>
    (scenario.targets ?? []).flatMap(({ factor, peers, field, subject }) => {
      const comparison = compare(results, peers, field, subject);
      const title = SUBJECTS[subject]?.title ?? scenario.title;
      return comparison ? [{ ...comparison, title, factor, met: comparison.ratio >= factor }] : [];
    }),
  );
}
