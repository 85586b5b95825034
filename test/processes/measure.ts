// Times a stampede over four processes, and the takeover from a killed one, with default options.
import { startSingle } from '../support/topologies.js';
import { Callers } from './callers.js';

const LOAD_MS = 200;
const ROUNDS = 5;

const topology = await startSingle();
const callers = new Callers(4);
try {
  await callers.boot(topology.address, { namespace: 'measure' });
  console.log(`Four processes, 12,500 calls each, a ${LOAD_MS} ms loader. The first round runs on cold processes.`);
  for (let round = 1; round <= ROUNDS; round++) {
    const { loads, lastAnswerMs } = await callers.stampede(`stampede:${round}`, 12_500, LOAD_MS);
    const ratio = (lastAnswerMs / LOAD_MS).toFixed(2);
    console.log(`  round ${round}: ${loads} load, last answer after ${lastAnswerMs.toFixed(0)} ms (${ratio}x)`);
  }
  console.log('The lease holder is killed with SIGKILL as its load begins.');
  while (callers.children.length > 1) {
    const { loads, takeoverMs } = await callers.killLeaseHolder(`orphan:${callers.children.length}`, LOAD_MS);
    console.log(
      `  ${callers.children.length} waiting: taken over after ${takeoverMs.toFixed(0)} ms, ${loads - 1} more load`,
    );
  }
} finally {
  await callers.stop();
  await topology.stop();
}
