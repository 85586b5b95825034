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
export function showCaption({ title, description, headline }, { phase, rows = [], miss, error }) {
  const heading = element('p', 'phase', element('strong', '', `${title}: `, element('span', phase, PHASES[phase])));
  if (error) heading.append(` ${error}`);
  if (phase === 'done') heading.append(' ', verdict(miss));
  const outcomes = rows.filter(({ figure }) => headline.includes(figure)).map(outcome);
  document
    .getElementById('caption')
    .replaceChildren(
      heading,
      ...(miss ? [element('p', 'miss', miss.text)] : []),
      element('div', 'outcomes', ...outcomes),
      element('p', 'description', description),
    );
}

function outcome(row) {
  const tones = { unguarded: 'unguarded-figure', guarded: row.target?.met === false ? 'missed' : 'guarded-figure' };
  const side = (name) => element('span', '', element('b', tones[name], row[name]), ` ${name} `);
  return element('p', 'outcome', element('span', 'figure', `${row.figure}: `), side('unguarded'), side('guarded'));
}

function verdict(miss) {
  if (!miss) return element('span', 'pill good', 'Every target met');
  return miss.busy
    ? element('span', 'pill warning', 'Missed a target on a busy machine')
    : element('span', 'pill bad', 'Missed a target');
}
