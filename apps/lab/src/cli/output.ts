import { cpus } from 'node:os';

/** A Markdown table, padded so that it reads as well in a terminal. */
export function markdownTable(header: string[], rows: string[][]): string {
  const widths = header.map((title, column) =>
    Math.max(3, title.length, ...rows.map((row) => row[column]?.length ?? 0)),
  );
  const line = (cells: string[]): string =>
    `| ${widths.map((width, column) => (cells[column] ?? '').padEnd(width)).join(' | ')} |`;
  return [header, widths.map((width) => '-'.repeat(width)), ...rows].map(line).join('\n');
}

/** Says what is going on, on stderr, so that stdout holds only results. A terminal shows one line that changes. */
export function status(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${text}`);
  else if (text) process.stderr.write(`${text}\n`);
}

/** Gives a function that shows how much of `total` is done. */
export function progress(label: string, total: number): (done: number) => void {
  const steps = process.stderr.isTTY ? 25 : 4;
  let drawn = -1;
  return (done) => {
    const step = Math.floor((done / total) * steps);
    if (step === drawn) return;
    drawn = step;
    status(`${label} [${'#'.repeat(step).padEnd(steps, '.')}] ${done} of ${total}`);
  };
}

/** Ends the Markdown with the machine and the duration, names each missed target on stderr, and gives the exit code. */
export function conclude(missed: string[]): number {
  status('');
  const machine = `${cpus().length} cores (${cpus()[0]?.model.trim()}) with Node ${process.versions.node}`;
  console.log(`Measured on ${machine}. The command took ${Math.round(process.uptime())} s.`);
  console.error(missed.length === 0 ? 'Every target was met.' : missed.map((text) => `MISSED: ${text}`).join('\n'));
  return missed.length === 0 ? 0 : 1;
}
