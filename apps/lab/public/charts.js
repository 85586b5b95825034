import uPlot from './uplot.js';

/** How far back the charts reach. */
const WINDOW_MS = 40_000;

const styles = getComputedStyle(document.documentElement);
const colour = (name) => styles.getPropertyValue(`--${name}`).trim();
const compact = new Intl.NumberFormat('en-US', { notation: 'compact', maximumSignificantDigits: 3 });
const figure = (value) => (value == null ? '–' : compact.format(value).toLowerCase());

const traffic = (side) => [
  { label: 'Requests', hue: 'blue', width: 2, read: (frame) => frame[side].requests },
  { label: 'Database queries', hue: 'orange', filled: true, width: 3, read: (frame) => frame[side].queries },
  { label: 'Errors', hue: 'red', filled: true, width: 2, read: (frame) => frame[side].errors || null },
];
const tier = (label, hue, count) => ({ label, hue, filled: true, read: ({ guarded }) => count(guarded) });
const latency = (side, hue) => [
  { label: `${side} p50`, hue, read: (frame) => frame[side].p50 },
  { label: 'p99', hue, dash: [3, 4], read: (frame) => frame[side].p99 },
];

// The charts of a group share one scale, so that their heights compare.
const groups = [
  [chart('unguarded-chart', 190, traffic('unguarded')), chart('guarded-chart', 190, traffic('guarded'))],
  [
    chart('tiers-chart', 140, [
      tier('Memory', 'green', ({ memoryHits }) => memoryHits),
      tier('Redis', 'blue', ({ redisHits }) => redisHits),
      tier('Stale', 'yellow', ({ staleHits, standIns }) => staleHits + standIns),
      tier('Bloom', 'violet', ({ bloomRejections }) => bloomRejections),
      tier('Miss', 'orange', ({ misses, standIns }) => Math.max(0, misses - standIns)),
    ]),
  ],
  [chart('latency-chart', 140, [...latency('unguarded', 'orange'), ...latency('guarded', 'green')])],
];

/** Redraws every chart, with the last frame at the right edge. */
export function drawCharts(allFrames) {
  const now = allFrames.at(-1).at;
  // A frame that is out of sight must not set the scale.
  const frames = allFrames.filter(({ at }) => at >= now - WINDOW_MS);
  const seconds = frames.map(({ at }) => (at - now) / 1000);
  for (const charts of groups) {
    const columns = charts.map(({ series }) => series.map(({ read }) => frames.map(read)));
    const top = Math.max(10, ...columns.flat(2)) * 1.08;
    charts.forEach(({ plot }, index) => {
      plot.batch(() => {
        plot.setData([seconds, ...columns[index]], false);
        plot.setScale('x', { min: -WINDOW_MS / 1000, max: 0 });
        plot.setScale('y', { min: -top / 30, max: top });
      });
      if (plot.cursor.left < 0) plot.setLegend({ idx: frames.length - 1 });
    });
  }
}

/** A line needs two points, so a value with no neighbour, such as one read's latency, is drawn as a dot. */
function lonePoints(plot, series) {
  const values = plot.data[series];
  return values.flatMap((value, at) => (value != null && values[at - 1] == null && values[at + 1] == null ? at : []));
}

function chart(id, height, series) {
  const holder = document.getElementById(id);
  const axis = { stroke: colour('muted'), font: '11px system-ui, sans-serif', ticks: { show: false } };
  const options = {
    width: holder.clientWidth,
    height,
    padding: [8, 14, 0, 0],
    scales: { x: { time: false }, y: { auto: false } },
    cursor: { y: false, drag: { x: false } },
    legend: { markers: { dash: (_, index) => (series[index - 1]?.dash ? 'dotted' : 'solid') } },
    axes: [
      { ...axis, size: 24, grid: { show: false }, values: (_, ticks) => ticks.map((s) => (s ? `${s} s` : 'now')) },
      { ...axis, size: 40, grid: { stroke: colour('line'), width: 1 }, values: (_, ticks) => ticks.map(figure) },
    ],
    series: [
      {},
      ...series.map(({ label, hue, filled, dash, width = 1.5 }) => ({
        label,
        dash,
        stroke: colour(hue),
        fill: filled ? `${colour(hue)}55` : undefined,
        width,
        points: { show: false, filter: lonePoints, size: 6, fill: colour(hue) },
        value: (_, value) => figure(value),
      })),
    ],
  };
  const plot = new uPlot(options, [[], ...series.map(() => [])], holder);
  new ResizeObserver(() => plot.setSize({ width: holder.clientWidth, height })).observe(holder);
  return { plot, series };
}
