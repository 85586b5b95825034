const TONES = {
  up: 'good',
  closed: 'good',
  live: 'good',
  'half-open': 'warning',
  away: 'bad',
  open: 'bad',
  lost: 'bad',
};

/** Makes an element. Strings among its children become text, never markup: hot keys are whatever users typed. */
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** Shows a state in words and in colour. */
export function showPill(pill, text, state) {
  pill.textContent = state ? text : '';
  for (const tone of ['good', 'warning', 'bad']) pill.classList.toggle(tone, TONES[state] === tone);
}

/** Shows Redis, the breaker and the hot keys on a card. */
export function showStanding(card, { redis, breaker, hotKeys = [] } = {}) {
  showPill(card.querySelector('.redis'), redis === 'none' ? 'Memory only' : `Redis ${redis}`, redis);
  showPill(card.querySelector('.breaker'), `Breaker ${breaker}`, breaker);
  const rows = hotKeys.map(({ key, hits }) => {
    const bar = element('span', 'bar');
    bar.style.width = `${(hits / hotKeys[0].hits) * 100}%`;
    const count = `${hits.toLocaleString('en-US')} ${hits === 1 ? 'hit' : 'hits'}`;
    return element('li', '', element('code', '', key), bar, element('span', 'hits', count));
  });
  const list = card.querySelector('.hot-keys');
  // New rows would end a selection, and nobody could copy a key.
  if (list.textContent !== rows.map((row) => row.textContent).join('')) list.replaceChildren(...rows);
}

/** Shows a drill's figures under each side's chart. */
export function showFigures(rows) {
  for (const side of ['unguarded', 'guarded']) {
    const figures = rows.map((row) => {
      const value = element('dd', '', row[side]);
      if (side === 'guarded' && row.target) {
        value.className = row.target.met ? 'met' : 'missed';
        if (!row.target.met) value.append(element('small', '', `The target is ${row.target.text}.`));
      }
      return element('div', '', element('dt', '', row.figure), value);
    });
    document.getElementById(`${side}-figures`).replaceChildren(...figures);
  }
}
