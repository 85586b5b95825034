// The process of one of the blog's apps.
import pg from 'pg';
import { serve } from '../harness/commands.mjs';
import { PROFILING } from '../harness/profile.mjs';
import { SUBJECTS } from '../subjects/index.mjs';
import { APPS } from './apps.mjs';
import { PAGES, WRITES } from './blog.mjs';

/** The blog's texts differ at their ends. */
const HASHED_CHARACTERS = 6;
let settings, sql, app, operations;
let loads = 0;

/** A hash of an answer that costs far less than its JSON. It skips the dates, which bentocache turns into text. */
function fingerprint(value, hash = 0) {
  if (typeof value === 'number') return (Math.imul(hash, 131) + value) | 0;
  if (typeof value === 'string') {
    for (let at = Math.max(0, value.length - HASHED_CHARACTERS); at < value.length; at++) {
      hash = (Math.imul(hash, 131) + value.charCodeAt(at)) | 0;
    }
  } else if (Array.isArray(value)) {
    for (const item of value) hash = fingerprint(item, hash);
  } else {
    for (const field in value) if (field !== 'created_at') hash = fingerprint(value[field], hash);
  }
  return hash;
}

async function write({ write, values }) {
  const { text, tables, tags } = WRITES[write];
  await sql(text, values);
  await app.invalidate?.(settings.tags === 'tables' ? tables : tags(values));
}

/** Callers share the reads between two writes. A write runs alone, so that each read has one right answer. */
async function runOperations() {
  const answers = new Array(operations.length).fill(0);
  let next = 0;
  async function caller() {
    while (operations[next]?.page) {
      const index = next++;
      answers[index] = fingerprint(await app.read(operations[index]));
    }
  }
  while (next < operations.length) {
    if (operations[next].write) await write(operations[next++]);
    else await Promise.all(Array.from({ length: settings.callers }, caller));
  }
  return answers;
}

function usage() {
  const { user, system } = process.cpuUsage();
  return { appUs: user + system, loads, outages: app.lostRedis?.() ? 1 : 0 };
}

serve({
  async open(subject, scenario) {
    settings = { ...scenario, ...SUBJECTS[subject].options };
    // A connection that closed would take its CPU time with it.
    const pool = new pg.Pool({ connectionString: settings.database, max: settings.callers, idleTimeoutMillis: 0 });
    sql = async (text, values) => (await pool.query(text, values)).rows;
    app = await APPS[settings.app](settings, (page, input) => (loads++, PAGES[page].load(sql, input)));
  },
  /** Receiving the operations is not timed. */
  receive: (given) => void (operations = given),
  run: runOperations,
  usage,
  ...PROFILING,
});
