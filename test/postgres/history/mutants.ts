const load = (file: string): Promise<any> =>
  import(new URL(file, import.meta.resolve('nestjs-cache-guard/postgres')).href);

/** Each takes one mechanism out of the library, in this process. */
export const MUTANTS = {
  /** No record is ever read. */
  async relay() {
    (await load('relay/relay.js')).Relay.prototype.catchUp = async () => {};
  },
  /** A record counts as sent although Redis was away. */
  async acknowledgement() {
    const { prototype } = (await load('relay/invalidation.js')).Invalidation;
    const { send } = prototype;
    prototype.send = async function (cache: unknown) {
      await send.call(this, cache);
      return true;
    };
  },
  /** The Bloom filter is not told of new rows. */
  async additions() {
    (await load('relay/invalidation.js')).Invalidation.prototype.addId = () => {};
  },
};

/** A mechanism that can be taken out. */
export type Mechanism = keyof typeof MUTANTS;
