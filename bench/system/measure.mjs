import { setTimeout as sleep } from 'node:timers/promises';
import { cpuOfProcess, withPostgres } from '../harness/postgres.mjs';
import { saveProfile } from '../harness/profile.mjs';
import { redisUsage, withRedis } from '../harness/redis.mjs';
import { withSubjects } from '../harness/subject-process.mjs';
import { SUBJECTS } from '../subjects/index.mjs';
import { Operations, SCHEMA } from './blog.mjs';

/** The blog's rounds are counted in operations, so that all subjects get the same ones. */
const OPERATIONS_A_ROUND_MS = 40;
/** The code of a miss is compiled after thousands of misses. */
const WARM_UP_ROUNDS = 5;
const SETTLE_MS = 20;
/** It gives the right answers. */
const REFERENCE = 'blog: uncached';
/** Vacuum would change the query plans of one subject sooner than another's. */
const POSTGRES_SETTINGS = ['shared_buffers=128MB', 'autovacuum=off'];

/** The subject's own sessions, and the server's background processes. One that has ended keeps its last figure. */
async function postgresUs(admin, { database, cpuByPid }) {
  const { rows } = await admin.query('SELECT pid FROM pg_stat_activity WHERE datname = $1 OR datname IS NULL', [
    database,
  ]);
  for (const { pid } of rows) {
    try {
      cpuByPid.set(pid, cpuOfProcess(pid));
    } catch (error) {
      if (!cpuByPid.has(pid)) throw error;
    }
  }
  return [...cpuByPid.values()].reduce((sum, us) => sum + us, 0);
}

/** Resolves to the answers, and to what each operation cost. */
async function runRound(contender, operations, admin, redis) {
  const { child } = contender;
  const totals = async () => ({
    ...(await child.ask('usage')),
    ...(await redisUsage(redis)),
    postgresUs: await postgresUs(admin, contender),
  });
  await child.ask('receive', operations);
  const before = await totals();
  const answers = await child.ask('run');
  await sleep(SETTLE_MS);
  const after = await totals();
  if (after.outages > 0) throw new Error(`${child.subject} lost Redis in a round: is the machine busy?`);
  const each = (field) => (after[field] - before[field]) / operations.length;
  const fields = ['appUs', 'postgresUs', 'redisCpuUs', 'loads', 'commands'];
  const cost = Object.fromEntries(fields.map((field) => [field, each(field)]));
  return { answers, cost: { ...cost, cpuUs: cost.appUs + cost.postgresUs + cost.redisCpuUs } };
}

/** Notes on each read its right answer, and whether that differs from the page's last one in `known`. */
function withAnswers(operations, answers, known) {
  return operations.map((operation, index) => {
    if (operation.write) return operation;
    const [key, answer] = [`${operation.page}:${operation.input}`, answers[index]];
    const hasChanged = known.get(key) !== answer;
    known.set(key, answer);
    return { ...operation, answer, hasChanged };
  });
}

function checkAnswers(subject, operations, answers) {
  const isChecked = ({ answer, hasChanged }) => answer !== undefined && (hasChanged || !SUBJECTS[subject].floor);
  const wrong = operations.find((operation, index) => isChecked(operation) && operation.answer !== answers[index]);
  if (wrong) throw new Error(`${subject} gave a wrong answer for ${wrong.page} ${wrong.input}`);
}

async function runRounds(contenders, { rounds, ms, profile }, run) {
  const [source, known, length] = [new Operations(), new Map(), ms * OPERATIONS_A_ROUND_MS];
  const reference = contenders.find(({ subject }) => subject === REFERENCE);
  const others = contenders.filter((contender) => contender !== reference);
  const results = Object.fromEntries(contenders.map(({ subject }) => [subject, []]));

  async function takeTurns(operations, round) {
    if (reference) {
      const { answers, cost } = await run(reference, operations);
      results[REFERENCE].push(cost);
      operations = withAnswers(operations, answers, known);
    }
    for (let turn = 0; turn < others.length; turn++) {
      const contender = others[(round + turn) % others.length];
      const { answers, cost } = await run(contender, operations);
      checkAnswers(contender.subject, operations, answers);
      results[contender.subject].push(cost);
    }
  }

  // A subject that loads most of the time warms up soon, and only has to keep its database level with the others.
  const warmUp = source.take(WARM_UP_ROUNDS * length);
  const short = warmUp.filter(({ write }, index) => write || index < length / 2);
  for (const contender of contenders) await run(contender, SUBJECTS[contender.subject].warmsUpSoon ? short : warmUp);
  await takeTurns(source.everyPage(), 0);

  const profiled = profile ? contenders.filter(({ subject }) => SUBJECTS[subject].ours) : [];
  for (const { child } of profiled) await child.ask('startProfile');
  for (let round = 0; round < rounds; round++) await takeTurns(source.take(length), round);
  for (const { subject, child } of profiled) saveProfile(subject.replace(/\W+/g, '-'), await child.ask('stopProfile'));
  return Object.fromEntries(Object.entries(results).map(([subject, costs]) => [subject, costs.slice(1)]));
}

/** Runs the blog behind each subject, on a database of its own. Resolves to each subject's rounds. */
export function measureSystem(scenario, timing) {
  if (!scenario.subjects.includes(REFERENCE)) {
    if (scenario.subjects.some((subject) => SUBJECTS[subject].floor)) throw new Error(`It needs '${REFERENCE}'.`);
    console.log(`Without '${REFERENCE}', no answer is checked.`);
  }
  const script = new URL('worker.mjs', import.meta.url);
  return withPostgres(POSTGRES_SETTINGS, (admin, url) =>
    withRedis(scenario, (redis) =>
      withSubjects({ ...scenario, script, address: redis.address }, async (start) => {
        await admin.query(SCHEMA);
        const contenders = [];
        for (const [index, subject] of scenario.subjects.entries()) {
          const database = `blog${index}`;
          await admin.query(`CREATE DATABASE ${database} TEMPLATE postgres`);
          const child = await start(subject, { database: new URL(database, url).href, namespace: database });
          contenders.push({ subject, database, child, cpuByPid: new Map() });
        }
        return runRounds(contenders, timing, (contender, operations) => runRound(contender, operations, admin, redis));
      }),
    ),
  );
}
