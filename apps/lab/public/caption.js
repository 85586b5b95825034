import { element } from './panels.js';

const PHASES = {
  preparing: 'Starting the two copies…',
  running: 'Running…',
  done: 'Done.',
  failed: 'Failed.',
  refused: 'Did not start.',
  interrupted: 'Interrupted.',
};

/** Says what a drill is doing or how it ended, above its description. */
export function showCaption({ title, description }, { phase, rows, error }) {
  const heading = element('p', 'phase', element('strong', '', `${title}: `, element('span', phase, PHASES[phase])));
  if (error) heading.append(` ${error}`);
  if (rows) heading.append(' ', verdict(rows));
  const parts = [heading, ...(rows ? [outcome(rows[0])] : []), element('p', 'description', description)];
  document.getElementById('caption').replaceChildren(...parts);
}

function outcome(row) {
  const tones = { unguarded: 'unguarded-figure', guarded: row.target?.met === false ? 'failed' : 'guarded-figure' };
  const side = (name) => element('span', '', element('b', tones[name], row[name]), ` ${name} `);
  return element('p', 'outcome', element('span', 'figure', `${row.figure}: `), side('unguarded'), side('guarded'));
}

function verdict(rows) {
  const missed = rows.filter(({ target }) => target?.met === false).map(({ figure }) => figure);
  if (missed.length === 0) return element('span', 'pill good', 'Every target met');
  return element('span', 'pill bad', `Missed: ${missed.join('; ')}`);
}
