import type { ValueCodec } from '../../values/codec.js';
import { argumentsKey, digest } from '../../values/keys.js';
import { PARAM, type MethodInfo } from '../internals/method-info.js';

const MOST_REMEMBERED = 10_000;
const LONGEST_REMEMBERED = 64;

/** The default keys of one method of one provider. */
export class DefaultKeys {
  private readonly prefix: string;
  private readonly hidesArguments: boolean;
  // Joining and hashing a new string costs as much as the rest of a hit, and most methods take one id.
  private readonly remembered = new Map<unknown, string>();

  constructor(
    label: string,
    info: MethodInfo,
    private readonly codec: ValueCodec,
  ) {
    const version = info.overridden ? `${info.type.name}.` : '';
    this.prefix = `${label}.${version}${String(info.name)}:`;
    this.hidesArguments = mayTakeSecrets(info);
  }

  /** Throws for an argument that cannot be serialised into a unique key. */
  of(args: readonly unknown[]): string {
    const id = args[0];
    if (args.length !== 1 || !isSmallId(id)) return this.build(args);
    let key = this.remembered.get(id);
    if (key === undefined) {
      if (this.remembered.size >= MOST_REMEMBERED) this.remembered.clear();
      this.remembered.set(id, (key = this.build(args)));
    }
    return key;
  }

  private build(args: readonly unknown[]): string {
    const text = argumentsKey(args, this.codec);
    return this.prefix + (this.hidesArguments ? `#${digest(text)}` : text);
  }
}

/** Zero is left out, since a Map treats 0 and -0 as one key. */
function isSmallId(id: unknown): boolean {
  return typeof id === 'string' ? id.length <= LONGEST_REMEMBERED : typeof id === 'number' && id !== 0;
}

/** Keys show in Redis, events and `hotKeys`, so headers, sessions, users and a field's parent row are hashed. */
function mayTakeSecrets({ role, params }: MethodInfo): boolean {
  const shown: number[] = [PARAM.payload, PARAM.query, PARAM.path, PARAM.host];
  return params.length === 0 ? role === 'resolver' : params.some(({ type }) => !shown.includes(type));
}
