import { SUBJECTS } from '../subjects/index.mjs';

function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** The median of one field over a subject's rounds. */
export const medianOf = (rounds, field) => median(rounds.map((round) => round[field]));

/** Three significant digits. */
export const figure = (number) => number.toLocaleString('en', { maximumSignificantDigits: 3 });

/** A ratio, rounded down so that a miss never reads as its target. */
export const times = (ratio) => `${ratio < 0.1 ? ratio.toPrecision(1) : (Math.floor(ratio * 100) / 100).toFixed(2)}x`;

/**
 * Ours against the fastest of `peers` that ran, by default of all the rivals. `ratio` is the median over the rounds of
 * its CPU time over ours, so above 1 we lead. Undefined if either side did not run.
 */
export function compare(results, peers) {
  const subjects = Object.keys(results);
  const ours = subjects.find((subject) => SUBJECTS[subject].ours);
  const cpu = (subject) => medianOf(results[subject], 'cpuUs');
  const [peer] = subjects
    .filter((subject) => peers?.includes(subject) ?? (subject !== ours && !SUBJECTS[subject].floor))
    .sort((a, b) => cpu(a) - cpu(b));
  if (!ours || !peer) return undefined;
  const ratio = median(results[peer].map((round, index) => round.cpuUs / results[ours][index].cpuUs));
  return { peer, ratio, oursUs: cpu(ours), peerUs: cpu(peer) };
}

/** One comparison for each target of these runs. */
export function targetsOf(runs) {
  return runs.flatMap(({ scenario, results }) =>
    (scenario.targets ?? []).flatMap(({ factor, peers }) => {
      const comparison = compare(results, peers);
      return comparison ? [{ ...comparison, title: scenario.title, factor, met: comparison.ratio >= factor }] : [];
    }),
  );
}
