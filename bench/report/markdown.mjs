/** A Markdown table that also reads well in a terminal. The first `labels` columns are text, and the rest figures. */
export function table(heads, rows, labels = 1) {
  if (rows.length === 0) return '';
  const widths = heads.map((head, column) => Math.max(4, head.length, ...rows.map((row) => row[column].length)));
  const pad = (cell, column) => (column < labels ? cell.padEnd(widths[column]) : cell.padStart(widths[column]));
  const rule = widths.map((width, column) => (column < labels ? '-' : ':').padStart(width, '-'));
  return [heads, rule, ...rows].map((row) => `| ${row.map(pad).join(' | ')} |`).join('\n');
}

/** Marks a figure where we lose. */
export const boldIf = (isLoss, cell) => (isLoss ? `**${cell}**` : cell);
