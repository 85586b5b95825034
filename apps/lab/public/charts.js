import uPlot from './uplot.js';

/** How far back the API's charts reach, in seconds. */
const API_WINDOW = 40;
/** The least that a drill's charts span, in seconds. */
const DRILL_WINDOW = 5;
const KEY_STEPS = { ArrowLeft: -1, ArrowRight: 1 };

const styles = getComputedStyle(document.documentElement);
const colour = (name) => styles.getPropertyValue(`--${name}`).trim();
const compact = new Intl.NumberFormat('en-US', { notation: 'compact', maximumSignificantDigits: 3 });
const figure = (value) => (value == null ? '–' : compact.format(value).toLowerCase());

// Each of these takes a function that picks one shop's rates from a frame.
const traffic = (of) => [
  { label: 'Requests', hue: 'blue', width: 2, read: (frame) => of(frame).requests },
  { label: 'Database queries', hue: 'orange', filled: true, width: 3, read: (frame) => of(frame).queries },
  { label: 'Errors', hue: 'red', filled: true, width: 2, read: (frame) => of(frame).errors || null },
];
const drillTraffic = (of) => [
  ...traffic(of),
  { label: 'Stale answers', hue: 'violet', filled: true, width: 2, read: (frame) => of(frame).staleAnswers || null },
];
const latency = (of, hue, name) => [
  { label: `${name} p50`, hue, read: (frame) => of(frame).p50 },
  { label: `${name} p99`, hue, dash: [3, 4], read: (frame) => of(frame).p99 },
];
const unguarded = (frame) => frame.unguarded;
const guarded = (frame) => frame.guarded;
const api = (frame) => frame;
const tier = (label, hue, count) => ({ label, hue, filled: true, read: (frame) => count(frame.guarded) });

const sinceStart = (seconds) => `${seconds} s`;
const beforeNow = (seconds) => (seconds ? `${seconds} s` : 'now');

// The charts of a group share one scale, so that their heights compare.
const drillGroups = [
  [
    chart('unguarded-chart', 190, sinceStart, drillTraffic(unguarded)),
    chart('guarded-chart', 190, sinceStart, drillTraffic(guarded)),
  ],
  [
    chart('tiers-chart', 140, sinceStart, [
      tier('Memory', 'green', ({ memoryHits }) => memoryHits),
      tier('Redis', 'blue', ({ redisHits }) => redisHits),
      tier('Expired value', 'yellow', ({ staleHits, standIns }) => staleHits + standIns),
      tier('Bloom filter', 'violet', ({ bloomRejections }) => bloomRejections),
      tier('Miss', 'orange', ({ misses, standIns }) => Math.max(0, misses - standIns)),
    ]),
  ],
  [
    chart('latency-chart', 140, sinceStart, [
      ...latency(unguarded, 'orange', 'Unguarded'),
      ...latency(guarded, 'green', 'Guarded'),
    ]),
  ],
];
const apiGroups = [
  [chart('api-chart', 140, beforeNow, traffic(api))],
  [chart('api-latency-chart', 140, beforeNow, latency(api, 'green', 'Latency'))],
];

/** Draws one drill from its start. Its curves stay until another is drawn. */
export function drawDrill(frames) {
  const seconds = frames.map(({ at }) => at / 1000);
  draw(drillGroups, frames, seconds, { min: 0, max: Math.max(DRILL_WINDOW, ...seconds) });
}

/** Draws the API's own traffic, with the last frame at the right edge. */
export function drawApi(allFrames) {
  const age = ({ at }) => (at - allFrames.at(-1).at) / 1000;
  // A frame that is out of sight must not set the scale.
  const frames = allFrames.filter((frame) => age(frame) >= -API_WINDOW);
  draw(apiGroups, frames, frames.map(age), { min: -API_WINDOW, max: 0 });
}

function draw(groups, frames, seconds, span) {
  for (const charts of groups) {
    const columns = charts.map(({ series }) => series.map(({ read }) => frames.map(read)));
    const top = Math.max(10, ...columns.flat(2)) * 1.08;
    charts.forEach(({ plot, holder }, index) => {
      holder.classList.toggle('empty', frames.length === 0);
      plot.batch(() => {
        plot.setData([seconds, ...columns[index]], false);
        plot.setScale('x', span);
        plot.setScale('y', { min: -top / 30, max: top });
      });
      if (plot.cursor.left < 0) plot.setLegend({ idx: null });
    });
  }
}

/** The legend gives the value under the cursor, or else the highest. */
function legendValue(plot, value, series, index) {
  if (index != null) return figure(value);
  const peak = Math.max(0, ...(plot.data?.[series] ?? []));
  return peak > 0 ? `peak ${figure(peak)}` : '–';
}

/** The arrow keys move the cursor from frame to frame, as the mouse does. */
function followKeys(holder, plot) {
  holder.addEventListener('keydown', (event) => {
    const [seconds] = plot.data;
    if (!(event.key in KEY_STEPS) || event.altKey || seconds.length === 0) return;
    event.preventDefault();
    const index = Math.max(0, Math.min(seconds.length - 1, (plot.cursor.idx ?? -1) + KEY_STEPS[event.key]));
    plot.setCursor({ left: Math.max(0, plot.valToPos(seconds[index], 'x')), top: 0 });
  });
  holder.addEventListener('blur', () => plot.setCursor({ left: -10, top: -10 }));
}

/** A line needs two points, so a value with no neighbour, such as one read's latency, is drawn as a dot. */
function lonePoints(plot, series) {
  const values = plot.data[series];
  return values.flatMap((value, at) => (value != null && values[at - 1] == null && values[at + 1] == null ? at : []));
}

function chart(id, height, time, series) {
  const holder = document.getElementById(id);
  const axis = { stroke: colour('muted'), font: '11px system-ui, sans-serif', ticks: { show: false } };
  const options = {
    width: holder.clientWidth,
    height,
    padding: [8, 16, 0, 0],
    scales: { x: { time: false }, y: { auto: false } },
    cursor: { y: false, drag: { x: false } },
    legend: { markers: { dash: (_, index) => (series[index - 1]?.dash ? 'dotted' : 'solid') } },
    axes: [
      {
        ...axis,
        size: 24,
        incrs: [1, 2, 5, 10, 20, 30, 60, 120, 300],
        grid: { show: false },
        values: (_, ticks) => ticks.map(time),
      },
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
        value: legendValue,
      })),
    ],
  };
  const plot = new uPlot(options, [[], ...series.map(() => [])], holder);
  new ResizeObserver(() => plot.setSize({ width: holder.clientWidth, height })).observe(holder);
  followKeys(holder, plot);
  return { plot, series, holder };
}
