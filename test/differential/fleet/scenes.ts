import { DRIVERS, ORMS } from './app/world.js';
import type { Choices } from './choices.js';
import type { Place } from './fleet.js';
import type { Call } from './instance.js';
import type { Stage } from './stage.js';

const LARGEST_BURST = 40;

/**
 * The stories that a run is made of. Calls overlap only while one is held at a checkpoint, or if all are reads, so
 * the uncached app has one right answer to each. A scene ends with both instances having heard all its changes.
 */
export class Scenes {
  constructor(
    private readonly stage: Stage,
    private readonly choose: Choices,
  ) {}

  /** Many reads at once, on both instances. */
  async burst(): Promise<void> {
    const { stage, choose } = this;
    const length = 1 + choose.below(LARGEST_BURST);
    await Promise.all(Array.from({ length }, () => stage.ask(choose.place(), choose.read())));
  }

  /** One caller writes. Then it and others meet on the misses. */
  async callerWrites(): Promise<void> {
    const { stage, choose } = this;
    const [place, caller] = [choose.place(), choose.caller()];
    const name = choose.pick(['order', 'orderAndPut', 'reprice'] as const);
    await stage.ask(place, choose.task(name, { id: choose.id(), value: choose.value() }, choose.via(), caller));
    const path = choose.pick(choose.contextPaths());
    await this.readAfter(place, [choose.get(path, caller), choose.get(path), choose.get('/orders/summary', caller)]);
  }

  /** Other callers ask while one caller's load is under way. */
  async callersJoin(): Promise<void> {
    const { stage, choose } = this;
    const [place, caller] = [choose.place(), choose.caller()];
    await this.write(choose.task('order', { id: 0, value: choose.value() }, choose.via(), caller));
    const path = choose.pick(['/orders/mine', '/orders/summary', '/orders/private']);
    const load = await stage.hold(place, choose.get(path, caller), 'orders read');
    await this.whileHeld([choose.get(path), choose.get(path)], () => load.resume());
  }

  /** Others read while a transaction is open, right after its end, and after its request or job. */
  async transaction(): Promise<void> {
    const { stage, choose } = this;
    const [place, via] = [choose.place(), choose.via()];
    const move = choose.move(via);
    const reads = () => this.someOf(choose.stockPaths(move));
    const transaction = await stage.hold(place, choose.task('move', move, via), 'in transaction', 'after end');
    await stage.heardFrom(place);
    if (choose.chance(0.8)) await this.everywhere(reads());
    await transaction.resume();
    await stage.ask((1 - place) as Place, choose.get(`/stock/${move.driver}/${move.id}/strict`));
    await this.readAfter(place, reads());
    await transaction.resume();
  }

  /** A row changes after a load has read it, and before the load ends. */
  async overtakenLoad(): Promise<void> {
    const { stage, choose } = this;
    const [place, driver, id] = [choose.place(), choose.pick(DRIVERS), choose.id()];
    const reads = () => this.someOf(choose.stockPaths({ driver, id }));
    await this.write(choose.task('change', { ...choose.change(driver, id), writer: 'evict' }));
    const path = `/stock/${driver}/${id}${choose.pick(['', '/strict', '/page'])}`;
    const load = await stage.hold(place, choose.get(path), 'stock read');
    await this.write(choose.write(driver, id));
    await this.whileHeld(reads(), () => load.resume());
    await this.everywhere([choose.get(path)]);
  }

  /** `get` misses, the app reads the row, the row changes, and then the app calls `set`. */
  async lateSet(): Promise<void> {
    const { stage, choose } = this;
    const [place, writer, id] = [choose.place(), choose.place(), choose.id()];
    const change = () => choose.task('setRate', { id, value: choose.value(), by: choose.pick(['key', 'tag']) });
    await this.write(change());
    const read = choose.chance(0.7) ? choose.get(`/rates/${id}`) : choose.task('rate', { id });
    const late = await stage.hold(place, read, 'before set');
    // Nothing waits for the message here: the `set` must not be stored even if it comes first.
    await stage.ask(writer, change());
    await late.resume();
    await stage.heardFrom(writer);
    await this.readAfter(place, [choose.get(`/rates/${id}`)]);
  }

  /** What a put was built from changes, or another put of its key comes, during the put or after it. */
  async put(): Promise<void> {
    const { stage, choose } = this;
    const [place, rival, id] = [choose.place(), choose.place(), choose.id()];
    const put = () => choose.task('setMargin', { id, value: choose.value() });
    const [first, second] = [put(), choose.chance(0.7) ? choose.write('pg', id) : put()];
    if (choose.chance(0.5)) {
      const held = await stage.hold(place, first, 'before put');
      await stage.ask(rival, second);
      await held.resume();
      await stage.heardFrom(place);
    } else {
      await this.write(first, place);
      await stage.ask(rival, second);
    }
    await stage.heardFrom(rival);
    await this.everywhere([choose.get(`/quotes/${id}`)]);
  }

  /** SQL changes a column of a cached entity. Then the app reads the entity, changes it and saves it. */
  async readModifyWrite(): Promise<void> {
    const { stage, choose } = this;
    const [place, via, orm, id] = [choose.place(), choose.via(), choose.pick(ORMS), choose.id()];
    const read = choose.get(`/items/${orm}/${id}`);
    await stage.ask(choose.place(), read);
    await stage.sql(`UPDATE items SET sold = sold + ${1 + choose.below(9)} WHERE id = ${id}`);
    const edit = { orm, id, name: `item ${choose.value()}`, sells: choose.chance(0.5) };
    // In a job, only a decorator can say that code may write.
    const name = choose.chance(0.5) && via === 'request' ? 'edit' : 'editAndEvict';
    await stage.ask(place, choose.task(name, edit, via));
    await stage.compareDatabases();
    await this.readAfter(place, [read]);
  }

  private async write(call: Call, place = this.choose.place()): Promise<void> {
    await this.stage.ask(place, call);
    await this.stage.heardFrom(place);
  }

  /** The instance that wrote must be right at once, and the other once it has heard. */
  private async readAfter(writer: Place, reads: Call[]): Promise<void> {
    const { stage, choose } = this;
    // Not every time, since these reads also replace what Redis holds.
    if (choose.chance(0.6)) await Promise.all(reads.map((read) => stage.ask(writer, read)));
    await stage.heardFrom(writer);
    await this.everywhere(reads);
  }

  /** Sends reads that may have to wait for a held load, and only then lets that go on. */
  private async whileHeld(reads: Call[], resume: () => Promise<void>): Promise<void> {
    // A read of something else, sent after them, gives them a round trip in which to arrive.
    const resumed = async () => (await this.everywhere([this.choose.get('/orders/salaries')]), resume());
    await Promise.all([this.everywhere(reads), resumed()]);
  }

  private async everywhere(reads: Call[]): Promise<void> {
    await Promise.all(reads.flatMap((read) => [this.stage.ask(0, read), this.stage.ask(1, read)]));
  }

  private someOf(paths: string[]): Call[] {
    return [this.choose.pick(paths), this.choose.pick(paths)].map((path) => this.choose.get(path));
  }
}
