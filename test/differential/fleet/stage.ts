import type { Exchange } from '../exchange.js';
import { Result } from '../result.js';
import type { Checkpoint } from './app/checkpoints.js';
import type { Fleet, Place } from './fleet.js';
import type { Call, Instance } from './instance.js';

type Sent = ReturnType<Instance['send']>;

/** A call that waits at a checkpoint, on both sides. */
export interface Held {
  /** Lets it go on to its next checkpoint, or after the last one to its end. */
  resume(): Promise<void>;
}

/** Does each thing to both sides of a fleet, and compares what comes of it. */
export class Stage {
  readonly result = new Result();
  /** What is being played, to name in a disagreement. */
  scene = '';

  constructor(private readonly fleet: Fleet) {}

  ask(place: Place, call: Call): Promise<void> {
    const { cached, plain } = this.fleet.at(place);
    return this.compare(place, call, [cached.send(call), plain.send(call)]);
  }

  /** Sends a call, and resolves when it waits at the first checkpoint. A hit may end without coming to one. */
  async hold(place: Place, call: Call, ...checkpoints: Checkpoint[]): Promise<Held> {
    const processes = Object.values(this.fleet.at(place));
    await Promise.all(processes.map(({ process }) => process.call('arm', checkpoints)));
    const sent = processes.map((instance) => instance.send(call));
    const arrive = async () => {
      const checkpoint = checkpoints[0]!;
      const arrivals = processes.map(async ({ process }, side) => {
        const isHeld = await Promise.race([
          process.call('arrival', checkpoint).then(() => true),
          sent[side]!.then(() => false),
        ]);
        // Or it would hold the next caller.
        if (!isHeld) await process.call('release', checkpoint);
        return isHeld;
      });
      if ((await Promise.all(arrivals)).every(Boolean)) this.result.addEvent(`held at "${checkpoint}"`);
    };
    await arrive();
    return {
      resume: async () => {
        const checkpoint = checkpoints.shift()!;
        await Promise.all(processes.map(({ process }) => process.call('release', checkpoint)));
        await (checkpoints.length > 0 ? arrive() : this.compare(place, call, sent));
      },
    };
  }

  /** Waits until the other instance has heard the invalidations that this one has made. */
  async heardFrom(place: Place): Promise<void> {
    for (const each of [place, 1 - place]) await this.fleet.at(each as Place).cached.process.call('hearAll');
  }

  /** Runs a statement behind the back of both apps. */
  async sql(statement: string): Promise<void> {
    await Promise.all(Object.values(this.fleet.databases).map((databases) => databases.run(statement)));
  }

  async compareDatabases(): Promise<void> {
    const { databases } = this.fleet;
    const [ours, theirs] = await Promise.all([databases.cached.dump(), databases.plain.dump()]);
    const only = (rows: string[], others: string[]) => rows.filter((row) => !others.includes(row)).join('; ');
    const [cached, plain] = [only(ours, theirs), only(theirs, ours)];
    this.result.addEvent('databases compared', {
      request: `${this.scene}: the rows of the databases`,
      cached: { status: 200, body: cached },
      plain: { status: 200, body: plain },
      agrees: cached === plain,
      notModified: false,
    });
  }

  private async compare(place: Place, call: Call, sent: Sent[]): Promise<void> {
    const [{ answer: cached, outcome }, { answer: plain }] = await Promise.all([sent[0]!, sent[1]!]);
    const request = `${this.scene}, instance ${place}: ${JSON.stringify(call)}`;
    // Two apps that are broken alike would agree.
    if (plain.status >= 500 || plain.status === 404) throw new Error(`The plain app failed ${request}: ${plain.body}`);
    const agrees = cached.status === plain.status && cached.body === plain.body;
    const exchange: Exchange = { request, cached, plain, agrees, notModified: false, outcome };
    if ('via' in call && call.via === 'job') this.result.addEvent('job', exchange);
    else this.result.addRequest(exchange);
  }
}
