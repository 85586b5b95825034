import { showCaption } from './caption.js';
import { drawApi, drawDrill } from './charts.js';
import { element, showFigures, showPill, showStanding } from './panels.js';

const POLL_MS = 500;
const ANSWER_MS = 15_000;
const STOPPED = 'The demo stopped answering. Press a drill again when it is back.';

const byId = (id) => document.getElementById(id);
const isBusy = (state) => state?.phase === 'preparing' || state?.phase === 'running';

// Empty until the server has listed them.
let drills = [];
let shown;
// What the server last said of the drill, as JSON. Only a change is shown, or a screen reader would repeat the caption.
let reported;
// The latest press. A poll that began before it had been answered describes the drill before.
let pressed = Promise.resolve();
let connected = false;

async function ask(method, path) {
  const response = await fetch(`/dashboard/${path}`, { method, signal: AbortSignal.timeout(ANSWER_MS) }).catch(() => {
    throw new Error('The demo does not answer.');
  });
  if (response.ok) return method === 'GET' ? response.json() : undefined;
  const { message = `The demo answered with ${response.status}.` } = await response.json().catch(() => ({}));
  throw new Error(message);
}

async function readState() {
  if (drills.length === 0) {
    drills = await ask('GET', 'drills');
    for (const drill of drills) {
      drill.button = element('button', '', element('strong', '', drill.title), element('span', '', drill.summary));
      drill.button.addEventListener('click', () => press(drill.name));
    }
    byId('drills').replaceChildren(...drills.map(({ button }) => button));
  }
  return ask('GET', 'state');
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
  showRecording(state.recording);
}

function showRecording({ frames = [], standing } = {}) {
  drawDrill(frames);
  showStanding(byId('lab'), standing);
}

/** `drill` is undefined if the server is away or has run none, as after a restart. */
function followDrill(drill) {
  if (!drill && isBusy(shown)) showDrill({ name: shown.name, phase: 'interrupted', error: STOPPED });
  const report = drill && JSON.stringify({ ...drill, recording: undefined });
  if (drill && report !== reported) showDrill(drill);
  else if (isBusy(drill) && isBusy(shown)) showRecording(drill.recording);
  reported = report;
}

async function poll() {
  const lastPress = pressed;
  await lastPress;
  const state = await readState().catch(() => undefined);
  // So that the first drill starts without delay. A failure shows when one is pressed.
  if (state && !connected) ask('POST', 'lab').catch(() => undefined);
  connected = Boolean(state);

  showPill(byId('connection'), connected ? 'live' : 'reconnecting', connected ? 'live' : 'lost');
  showStanding(byId('api'), state?.api);
  if (state) drawApi(state.api.frames);
  if (pressed === lastPress) followDrill(state?.drill);
}

drawDrill([]);
drawApi([]);
for (;;) {
  await poll();
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
