// A stripped prototype, to estimate how fast a cache of our design can be. It copies values with the library's codec,
// shares loads, takes a lease and a fence in Redis, and hears invalidations on a bus. It has no options, contexts,
// nesting, limits, breaker or statistics, and it is not a correct cache: see results.md.
import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { ValueCodec } from '../../dist/esm/values/codec.js';
import { connect, TTL_MS, usualTags } from './peers.mjs';

/** Keys: a lease and a fence for each entry. The fence outlasts the lease, so that a slow load can still store. */
const CLAIM = `
local granted = {}
for i = 1, #KEYS / 2 do
  granted[i] = redis.call('SET', KEYS[2 * i - 1], ARGV[1], 'NX', 'PX', '2500') and 1 or 0
  if granted[i] == 1 then redis.call('SET', KEYS[2 * i], ARGV[1], 'PX', '60000') end
end
return granted`;

/** Keys: the same. Arguments: a key, a token and a text for each entry. With no text, it only ends the lease. */
const FINISH = `
local found = redis.call('MGET', unpack(KEYS))
for i = 1, #KEYS / 2 do
  local key, token, text = ARGV[3 * i - 2], ARGV[3 * i - 1], ARGV[3 * i]
  if text ~= '' and found[2 * i] == token then redis.call('SET', key, text, 'PX', '${TTL_MS}') end
end
redis.call('DEL', unpack(KEYS))`;

/** Arguments: the channel, which also names the record of tags, the time, the message, and the tags. */
const INVALIDATE = `
for i = 4, #ARGV do redis.call('ZADD', ARGV[1], ARGV[2], ARGV[i]) end
redis.call('PUBLISH', ARGV[1], ARGV[3])`;

const POLL_MS = 2;
/** A store waits this long for a write to the socket that it can share. */
const LINGER_MS = 4;
const now = () => performance.timeOrigin + performance.now();

/** The read of one key that its callers share. */
class Fill {
  token = '';

  constructor(key, load, tagsOf) {
    this.key = key;
    this.load = load;
    this.tagsOf = tagsOf;
    this.snapshot = new Promise((resolve) => (this.resolve = resolve));
  }
}

class Prototype {
  #codec = new ValueCodec([]);
  #entries = new Map();
  #fills = new Map();
  #invalidatedAt = new Map();
  #lastInvalidatedAt = 0;
  #asking = [];
  #ending = [];
  #isLingering = false;
  #hasMissed = false;
  #id = randomUUID().slice(0, 8);
  #claims = 0;

  constructor(redis, { memory, frozen, maxEntries = Infinity, namespace = 'prototype' }) {
    Object.assign(this, { redis, memory, frozen, maxEntries, prefix: `${namespace}:` });
    for (const [name, lua] of Object.entries({ claim: CLAIM, finish: FINISH, invalidate: INVALIDATE })) {
      redis.defineCommand(name, { lua });
    }
  }

  read(key, load, tagsOf) {
    const entry = this.memory ? this.#entries.get(key) : undefined;
    if (entry && performance.now() < entry.expiresAt && this.#isValid(entry)) {
      return Promise.resolve(this.#take(entry.snapshot));
    }
    let fill = this.#fills.get(key);
    if (!fill) {
      this.#fills.set(key, (fill = new Fill(key, load, tagsOf)));
      this.#ask(fill);
    }
    return fill.snapshot.then(this.#take);
  }

  async invalidate(tags) {
    const at = now();
    this.hear([at, tags]);
    await this.redis.invalidate(0, this.prefix, at, JSON.stringify([at, tags]), tags);
  }

  hear([at, tags]) {
    for (const tag of tags) this.#invalidatedAt.set(tag, at);
    this.#lastInvalidatedAt = now();
  }

  #take = (snapshot) => (this.frozen ? snapshot.frozen() : snapshot.copy());

  #isValid(entry) {
    if (entry.checkedAt > this.#lastInvalidatedAt) return true;
    if (entry.tags?.some((tag) => this.#invalidatedAt.get(tag) >= entry.loadedAt)) return false;
    entry.checkedAt = now();
    return true;
  }

  #ask(fill) {
    if (this.#asking.push(fill) === 1) void this.#lookUp();
  }

  /** One write to the socket for this tick's stores, reads and claims. It claims only where misses are likely. */
  async #lookUp() {
    await nextTurn();
    const [fills, { redis }] = [this.#asking, this];
    this.#asking = [];
    const token = (this.#hasMissed || this.memory) && `${this.#id}${this.#claims++}`;
    if (token) redis.stream.cork();
    this.#finish();
    const reading = redis.mget(fills.map(({ key }) => this.prefix + key));
    const claiming = token && redis.claim(2 * fills.length, this.#leaseKeys(fills), token);
    if (token) redis.stream.uncork();
    const granted = claiming && (await claiming);
    const texts = await reading;
    this.#hasMissed = false;
    fills.forEach((fill, index) => {
      fill.token = granted?.[index] ? token : '';
      if (texts[index] !== null && this.#serve(fill, texts[index])) return;
      this.#hasMissed = true;
      if (fill.token) void this.#load(fill);
      else setTimeout(() => this.#ask(fill), token ? POLL_MS : 0);
    });
  }

  #serve(fill, text) {
    const headerEnd = text.indexOf('\n');
    const [loadedAt, tags] = headerEnd === 0 ? [] : JSON.parse(text.slice(0, headerEnd));
    if (tags && !this.#isValid({ loadedAt, tags, checkedAt: 0 })) return false;
    this.#end(fill, this.#codec.restore(text.slice(headerEnd + 1)), loadedAt, tags, '');
    return true;
  }

  async #load(fill) {
    const loadedAt = now();
    const value = await fill.load(fill.key);
    const [snapshot, tags] = [this.#codec.capture(value), fill.tagsOf?.(value)];
    this.#end(fill, snapshot, loadedAt, tags, `${tags ? JSON.stringify([loadedAt, tags]) : ''}\n${snapshot.text}`);
  }

  #end(fill, snapshot, loadedAt, tags, text) {
    if (this.memory) {
      // Emptied at once, which is the cheapest way to keep a bound.
      if (this.#entries.size >= this.maxEntries) this.#entries = new Map();
      const expiresAt = Math.floor(performance.now() + TTL_MS);
      this.#entries.set(fill.key, { snapshot, expiresAt, tags, loadedAt: tags && loadedAt, checkedAt: 0 });
    }
    this.#fills.delete(fill.key);
    // A Map that lives long and keeps changing makes the collector keep its old values.
    if (this.#fills.size === 0) this.#fills = new Map();
    fill.resolve(snapshot);
    if (!fill.token) return;
    fill.text = text;
    this.#ending.push(fill);
    if (this.#isLingering) return;
    this.#isLingering = true;
    setTimeout(() => {
      this.#isLingering = false;
      this.#finish();
    }, LINGER_MS);
  }

  #finish() {
    const fills = this.#ending;
    if (fills.length === 0) return;
    this.#ending = [];
    const args = [];
    for (const { key, token, text } of fills) args.push(this.prefix + key, token, text);
    void this.redis.finish(2 * fills.length, this.#leaseKeys(fills), args);
  }

  #leaseKeys(fills) {
    const keys = [];
    for (const { key } of fills) keys.push(`${this.prefix}lease:${key}`, `${this.prefix}fence:${key}`);
    return keys;
  }
}

/** A prototype that is connected to Redis, and listens to the other instances. */
export async function createPrototype(settings) {
  const { address } = settings;
  const [cache, bus] = [new Prototype(await connect({ address }), settings), await connect({ address })];
  bus.on('message', (_channel, message) => cache.hear(JSON.parse(message)));
  await bus.subscribe(cache.prefix);
  return cache;
}

export async function open(settings, source) {
  const cache = await createPrototype(settings);
  const tagsOf = settings.tagged ? ({ sku }) => (settings.tagsOf ?? usualTags)(sku) : undefined;
  const read = (key) => cache.read(key, source.load, tagsOf);
  return {
    read,
    readMany: (keys) => Promise.all(keys.map(read)),
    invalidateTag: (key) => cache.invalidate([`tag:${key}`]),
  };
}
