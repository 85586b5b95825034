import type { ValueCodec } from '../../values/codec.js';
import { hiddenText } from '../../values/hidden-text.js';
import { argumentsKey } from '../../values/keys.js';
import { credentialInPath, namesCredential } from '../http/credentials.js';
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
    return this.prefix + (this.hidesArguments ? hiddenText(text) : text);
  }
}

/** Zero is left out, since a Map treats 0 and -0 as one key. */
function isSmallId(id: unknown): boolean {
  return typeof id === 'string' ? id.length <= LONGEST_REMEMBERED : typeof id === 'number' && id !== 0;
}

/** Headers, queries, sessions, users and a field's parent row may hold one, and so may what is named like one. */
function mayTakeSecrets(info: MethodInfo): boolean {
  const { role, params } = info;
  const shown: number[] = [PARAM.payload, PARAM.path, PARAM.host];
  if (role === 'route' && credentialInPath(info)) return true;
  if (params.length === 0) return role === 'resolver';
  const isNamedSo = (data: unknown): boolean => typeof data === 'string' && data !== 'key' && namesCredential(data);
  return params.some(({ type, data }) => !shown.includes(type) || isNamedSo(data));
}
