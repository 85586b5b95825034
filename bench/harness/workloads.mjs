const BATCH = 100;
const USERS = Array.from({ length: 10 }, (_, index) => `user-${index}`);

/** The key numbered `n`. */
export const keyOf = (n) => `product:${n}`;

/** Hands out the items in turn, for ever. A stride keeps neighbours in memory from being read one after the other. */
function cycle(items) {
  const stride = 7919 % items.length;
  let index = 0;
  return () => {
    index += stride;
    if (index >= items.length) index -= items.length;
    return items[index];
  };
}

function fresh() {
  let count = 0;
  return () => keyOf(count++);
}

function batchesOf(keys) {
  return Array.from({ length: keys.length / BATCH }, (_, index) => keys.slice(index * BATCH, (index + 1) * BATCH));
}

const isOwn = (answer, key) => answer.sku === key;
const areOwn = (answers, keys) => answers.length === BATCH && answers.every(({ sku }, index) => sku === keys[index]);

function reloadAfter(invalidate) {
  return (cache, keys) => ({
    next: cycle(keys),
    call: (key) => cache[invalidate](key).then(() => cache.read(key)),
    isRight: isOwn,
    loadsPerCall: 1,
  });
}

/**
 * What one timed call is. Given an open subject and the keys that it already holds, each gives `next` (the input of a
 * call), `call`, `isRight` and the number of loads that a call must cause.
 */
export const WORKLOADS = {
  hit: (cache, keys) => ({ next: cycle(keys), call: cache.read, isRight: isOwn, loadsPerCall: 0 }),
  cold: (cache) => ({ next: fresh(), call: cache.read, isRight: isOwn, loadsPerCall: 1 }),
  delete: reloadAfter('remove'),
  tag: reloadAfter('invalidateTag'),

  // For one caller: a cold load, timed up to its loader and from there on.
  coldInParts(cache, _keys, source) {
    const { load } = source;
    let [loadedAt, calls, before, after] = [0, 0, 0, 0];
    source.load = (key) => {
      loadedAt = performance.now();
      return load(key);
    };
    async function call(key) {
      const start = performance.now();
      const answer = await cache.read(key);
      [calls, before, after] = [calls + 1, before + loadedAt - start, after + performance.now() - loadedAt];
      return answer;
    }
    function takeFigures() {
      const figures = { beforeLoadMs: before / calls, afterLoadMs: after / calls };
      calls = before = after = 0;
      return figures;
    }
    return { next: fresh(), call, isRight: isOwn, loadsPerCall: 1, takeFigures };
  },

  set(cache, keys, source) {
    let stock = 0;
    const call = (key) => cache.write(key, { ...source.make(key), stock: ++stock }).then(() => cache.read(key));
    return { next: cycle(keys), call, isRight: (answer) => answer.stock === stock, loadsPerCall: 0 };
  },

  async search(cache, keys) {
    const queries = keys.map((sku) => ({ sku, page: 2, sort: 'price', filter: { active: true, maxPrice: 100 } }));
    for (const query of queries) await cache.search(query);
    return { next: cycle(queries), call: cache.search, isRight: (hit, { sku }) => hit.sku === sku, loadsPerCall: 0 };
  },

  // Either way there is an entry for each user and key.
  async users(cache, keys) {
    const calls = keys.flatMap((key) =>
      USERS.map((user) => ({ user, key: cache.variesByUser ? key : `${key}:${user}` })),
    );
    const call = ({ user, key }) => cache.readAs(user, key);
    for (const each of calls) await call(each);
    return { next: cycle(calls), call, isRight: (hit, { key }) => hit.sku === key, loadsPerCall: 0 };
  },

  batch: (cache, keys) => ({ next: cycle(batchesOf(keys)), call: cache.readMany, isRight: areOwn, loadsPerCall: 0 }),

  coldBatch(cache) {
    const nextKey = fresh();
    const next = () => Array.from({ length: BATCH }, nextKey);
    return { next, call: cache.readMany, isRight: areOwn, loadsPerCall: BATCH };
  },

  // The filter knows the keys that were loaded, and no others.
  async absent(cache, keys) {
    const filter = await cache.createFilter(keys);
    const candidates = keys.map((key) => `missing-${key}`);
    const passes = await Promise.all(candidates.map((key) => filter.mightContain(key)));
    const next = cycle(candidates.filter((_, index) => !passes[index]));
    return { next, call: cache.readFiltered, isRight: (answer) => answer === null, loadsPerCall: 0 };
  },

  // The app's own promises, which an enabled AsyncLocalStorage slows before Node 24.
  async promises(cache, keys) {
    await cache.holdLoad?.();
    const call = async (key) => {
      for (let count = 0; count < 10; count++) await null;
      return key;
    };
    return { next: cycle(keys), call, isRight: (answer, key) => answer === key, loadsPerCall: 0 };
  },
};
