import { showCaption } from './caption.js';
import { drawCharts } from './charts.js';
import { element, showFigures, showPill, showStanding } from './panels.js';

const POLL_MS = 500;
const ANSWER_MS = 15_000;
const STOPPED = 'The demo stopped answering. Press a drill again when it is back.';

const byId = (id) => document.getElementById(id);
const isBusy = (state) => state?.phase === 'preparing' || state?.phase === 'running';

const drills = await ask('GET', 'drills');
let shown;
// What the server last said of the drill, as JSON. Only a change is shown, or a screen reader would repeat the caption.
let reported;
// The latest press. A poll that began before it had been answered describes the drill before.
let pressed = Promise.resolve();
let connected = false;

for (const drill of drills) {
  drill.button = element('button', '', element('strong', '', drill.title), element('span', '', drill.summary));
  drill.button.addEventListener('click', () => press(drill.name));
  byId('drills').append(drill.button);
}

async function ask(method, path) {
  const response = await fetch(`/dashboard/${path}`, { method, signal: AbortSignal.timeout(ANSWER_MS) }).catch(() => {
    throw new Error('The demo does not answer.');
  });
  if (!response.ok) throw new Error((await response.json()).message);
  return method === 'GET' ? response.json() : undefined;
}

function press(name) {
  if (isBusy(shown)) return;
  showDrill({ name, phase: 'preparing' });
  pressed = ask('POST', `drills/${name}`).then(
    () => (reported = undefined),
    (error) => showDrill({ name, phase: 'refused', error: error.message }),
  );
  // Smoothly, so that the second click of a double click still lands on the button.
  byId('stage').scrollIntoView({ block: 'nearest', behavior: 'smooth' });
}

function showDrill(state) {
  shown = state;
  for (const { name, button } of drills) {
    // Not `disabled`, which would take the keyboard's focus away.
    button.ariaDisabled = isBusy(state);
    button.classList.toggle('current', name === state.name);
  }
  showCaption(
    drills.find(({ name }) => name === state.name),
    state,
  );
  showFigures(state.rows ?? []);
}

/** `drill` is undefined if the server is away or has run none, as after a restart. */
function followDrill(drill) {
  if (!drill && isBusy(shown)) showDrill({ name: shown.name, phase: 'interrupted', error: STOPPED });
  if (drill && JSON.stringify(drill) !== reported) showDrill(drill);
  reported = JSON.stringify(drill);
}

async function poll() {
  const lastPress = pressed;
  await lastPress;
  const state = await ask('GET', 'state').catch(() => undefined);
  // So that the first drill starts without delay. A failure shows when one is pressed.
  if (state && !connected) ask('POST', 'lab').catch(() => undefined);
  connected = Boolean(state);

  showPill(byId('connection'), connected ? 'live' : 'reconnecting', connected ? 'live' : 'lost');
  showStanding(byId('api'), state?.api);
  showStanding(byId('lab'), state?.lab);
  if (state?.frames.length) drawCharts(state.frames);
  if (pressed === lastPress) followDrill(state?.drill);
}

for (;;) {
  await poll();
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
