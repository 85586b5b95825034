import type { Trust } from '../core/tiers/shared-tier.js';
import type { Environment } from '../core/cache.js';
import { Availability } from './availability.js';
import { Bus } from './bus/bus.js';
import { ChangeScript } from './bus/change-script.js';
import { ChangeSender } from './bus/change-sender.js';
import { Checkpoints } from './bus/checkpoints.js';
import { Heartbeat } from './bus/heartbeat.js';
import { Journal } from './bus/journal.js';
import { Outbox } from './bus/outbox.js';
import { Publisher } from './bus/publisher.js';
import { Replay } from './bus/replay.js';
import { SetSender } from './bus/set-sender.js';
import { Subscriber } from './bus/subscriber.js';
import { TrustKeeper } from './bus/trust-keeper.js';
import { Watermarks } from './bus/watermarks.js';
import type { Connector } from './connection/connector.js';
import { authenticate } from './connection/credentials.js';
import { Router } from './connection/router.js';
import { Claims, EntryReader } from './entries/entry-reader.js';
import { EntryValidator, HeadReader } from './entries/entry-validator.js';
import { Leases } from './entries/leases.js';
import { Sweeper } from './entries/sweeper.js';
import { Browser } from './inspection/browser.js';
import { Examiner } from './inspection/examiner.js';
import { LiveEntries } from './inspection/live-entries.js';
import type { Namespace } from './namespace.js';
import { OutageLog } from './outage-log.js';
import { Pulse } from './pulse.js';
import { Upkeep } from './upkeep.js';

/** The parts that `RedisTier` calls. */
export interface Parts {
  readonly namespace: Namespace;
  readonly router: Router;
  readonly bus: Bus;
  readonly availability: Availability;
  readonly trustKeeper: TrustKeeper;
  readonly head: HeadReader;
  readonly reader: EntryReader;
  readonly validator: EntryValidator;
  readonly live: LiveEntries;
  readonly sets: SetSender;
  readonly publisher: Publisher;
  readonly upkeep: Upkeep;
  readonly pulse: Pulse;
}

/** Puts the Redis tier together, from the connections up to the reads and writes. It opens nothing yet. */
export function wire(
  namespace: Namespace,
  connector: Connector,
  trust: Trust,
  { log, clock, random }: Environment,
): Parts {
  const { silenceMs } = connector.timeouts;
  const journal = new Journal();
  const router: Router = new Router(connector, namespace.keys, {
    replaced: async (shard, connection) => {
      if (shard === router.head) bus.forgetPosition();
      await replay.prepare(shard, connection);
    },
    changed: () => {
      leases.findOrphans();
      availability.update();
    },
  });
  const outbox = new Outbox(router, random);
  const bus: Bus = new Bus(namespace, journal, outbox);
  const sweeper = new Sweeper(namespace, router);
  const subscriber = new Subscriber(connector, router, namespace, bus, () => availability.update());
  const heartbeat: Heartbeat = new Heartbeat(namespace, router, subscriber, bus, {
    failed: (error) => availability.beatFailed(error),
    sweepIsDue: () => void sweeper.sweep(),
  });
  const availability = new Availability(
    router,
    subscriber,
    heartbeat,
    connector.backoff(),
    new OutageLog(log),
    (state) => {
      pulse.start();
      upkeep.catchUp();
      if (state) bus.listener?.connection(state);
      trustKeeper.update();
    },
  );
  const trustKeeper = new TrustKeeper(trust, availability, clock, silenceMs, () => {
    namespace.forgetVersion();
    bus.listener?.distrust();
  });

  const leases: Leases = new Leases(namespace, router);
  const head = new HeadReader(namespace, router, heartbeat);
  const validator = new EntryValidator(namespace.keys, router, head);
  const reader = new EntryReader(namespace, router, head, validator, new Claims(leases), outbox);
  // With a validator of its own, since an inspection counts nothing.
  const examiner = new Examiner(namespace, router, head, new EntryValidator(namespace.keys, router, head), outbox);
  const live = new LiveEntries(new Browser(namespace.keys, router, examiner), namespace.code, log);
  const sets = new SetSender(namespace, leases, silenceMs);
  const sender = new ChangeSender(router, new ChangeScript(namespace, journal, leases, sweeper), head, sets);
  const publisher = new Publisher(availability, sender, outbox, connector.tick);
  const watermarks = new Watermarks(namespace, router);
  const checkpoints = new Checkpoints(bus, router, journal, watermarks, outbox);
  const replay = new Replay(namespace, router, journal, watermarks, checkpoints, outbox, publisher, log);

  const upkeep = new Upkeep({
    router,
    availability,
    heartbeat,
    leases,
    journal,
    outbox,
    publisher,
    replay,
    checkpoints,
  });
  const pulse = new Pulse(trust, {
    isBusy: () => leases.isBusy,
    pulse: (isDue) => {
      trustKeeper.pulse(pulse.isIdle);
      void upkeep.pulse(isDue);
    },
  });
  connector.keepLoggedIn((credentials) =>
    Promise.all([
      heartbeat.between(() => subscriber.authenticate(credentials)),
      ...router.shards.map(({ ready }) => ready && authenticate(ready, credentials)),
    ]),
  );
  return {
    namespace,
    router,
    bus,
    availability,
    trustKeeper,
    head,
    reader,
    validator,
    live,
    sets,
    publisher,
    upkeep,
    pulse,
  };
}
