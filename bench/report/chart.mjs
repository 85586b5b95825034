import { figure, times } from './figures.mjs';

const [WIDTH, LEFT, BAR, TOP, ROW] = [860, 310, 300, 44, 42];
const [OURS, THEIRS] = ['#0b6bcb', '#aab2bd'];

const text = (x, y, content, attributes = '') => `<text x="${x}" y="${y}" ${attributes}>${content}</text>`;

function bar(y, share, colour, label) {
  const width = Math.max(1, Math.round(BAR * share));
  return `<rect x="${LEFT}" y="${y}" width="${width}" height="14" fill="${colour}"/>${text(LEFT + width + 6, y + 11, label)}`;
}

/** Draws each target as a pair of bars, ours over the peer's, on a scale of their own. */
export function drawChart(targets) {
  const height = TOP + ROW * targets.length;
  const rows = targets.map(({ title, peer, ours, theirs, ratio }, index) => {
    const [y, longest] = [TOP + ROW * index, Math.max(ours, theirs)];
    return [
      text(LEFT - 12, y + 19, title, 'text-anchor="end" font-size="13"'),
      bar(y, ours / longest, OURS, `${figure(ours)} µs, ours`),
      bar(y + 16, theirs / longest, THEIRS, `${figure(theirs)} µs, ${peer}`),
      text(WIDTH - 16, y + 20, times(ratio), 'text-anchor="end" font-size="14" font-weight="bold"'),
    ].join('');
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" role="img"`,
    ' font-family="system-ui, sans-serif" font-size="12" fill="#1f2328">',
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(
      16,
      26,
      'CPU time per call: shorter is better; each pair has its own scale',
      'font-size="15" font-weight="bold"',
    ),
    ...rows,
    '</svg>\n',
  ].join('\n');
}
