import { drawCharts, WINDOW_MS } from './charts.js';
import { element, showFigures, showPill, showStanding } from './panels.js';

const PHASES = { preparing: 'Starting the two copies…', running: 'Running…', done: 'Done.', failed: 'Failed.' };
const byId = (id) => document.getElementById(id);

const drills = await (await fetch('/dashboard/drills')).json();
let frames = [];
let shownDrill;
let drawing;

for (const drill of drills) {
  drill.button = element('button', '', drill.title);
  drill.button.title = drill.description;
  drill.button.addEventListener('click', () => press(drill.name));
  byId('drills').append(drill.button);
}

async function press(name) {
  try {
    const response = await fetch(`/dashboard/drills/${name}`, { method: 'POST' });
    if (!response.ok) throw new Error((await response.json()).message);
    showDrill({ name, phase: 'preparing' });
  } catch (error) {
    byId('caption').textContent = `The drill did not start: ${error.message}`;
  }
}

function showDrill(state) {
  // A screen reader would read the caption again each time it is written.
  if (JSON.stringify(state) === shownDrill) return;
  shownDrill = JSON.stringify(state);
  for (const { name, button } of drills) {
    button.disabled = state?.phase === 'preparing' || state?.phase === 'running';
    button.classList.toggle('current', name === state?.name);
  }
  if (!state) return;
  const { description } = drills.find(({ name }) => name === state.name);
  byId('caption').replaceChildren(element('strong', '', PHASES[state.phase]), ` ${state.error ?? description}`);
  showFigures(state.rows ?? []);
}

function draw() {
  const { api, lab, drill } = frames.at(-1);
  drawCharts(frames);
  showStanding(byId('api'), api);
  showStanding(byId('lab'), lab);
  showDrill(drill);
}

const feed = new EventSource('/dashboard/frames');
feed.addEventListener('open', () => {
  showPill(byId('connection'), 'live', 'live');
  // A failure to prepare shows when a drill is pressed.
  fetch('/dashboard/lab', { method: 'POST' }).catch(() => undefined);
});
feed.addEventListener('error', () => showPill(byId('connection'), 'reconnecting', 'lost'));
feed.addEventListener('message', ({ data }) => {
  const frame = JSON.parse(data);
  // After a reconnection the feed repeats its history.
  frames = [...frames.filter(({ at }) => at < frame.at && at >= frame.at - WINDOW_MS), frame];
  cancelAnimationFrame(drawing);
  drawing = requestAnimationFrame(draw);
});
