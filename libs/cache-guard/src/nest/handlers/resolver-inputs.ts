import type { ValueCodec } from '../../values/codec.js';
import { argumentsKey, digest } from '../../values/keys.js';
import { PLAIN_ARGUMENTS, type ResolverCall } from '../internals/extra-params.js';
import { GRAPHQL_PARAM, takes } from '../internals/method-info.js';
import type { CachedMethod } from './cached-method.js';

/** What is used here of GraphQL's `info`. */
interface ResolveInfo {
  fieldNodes: object;
  fragments: unknown;
  variableValues: unknown;
}

const TRANSPORT = new Set(['req', 'res', 'request', 'reply']);
const TAKES_ALL_ARGUMENTS = /^[^)]*\.\.\.|\barguments\b/;

/** Finds the variant of a resolver's call, from what it can see besides its parent and arguments. */
export class ResolverInputs {
  private readonly seesInfo: boolean;
  private readonly seesContext: boolean;
  /** The positions of custom parameters, which an explicit key may leave out. */
  private readonly custom: number[];
  // The rows of a list share their field's nodes.
  private readonly selections = new WeakMap<object, string>();

  constructor(private readonly method: CachedMethod) {
    const { info, decoration } = method.decorated;
    const seesAll =
      info.params.length === 0 &&
      (info.arity > PLAIN_ARGUMENTS.resolver! || TAKES_ALL_ARGUMENTS.test(`${decoration.original}`));
    this.seesInfo = seesAll || takes(info, GRAPHQL_PARAM.info);
    this.seesContext = seesAll || takes(info, GRAPHQL_PARAM.context);
    const custom = method.options.key === undefined ? [] : info.params.filter(({ type }) => Number.isNaN(type));
    this.custom = custom.map(({ index }) => index);
  }

  /** The variant; undefined where the call is not to be cached. */
  variantOf({ args, context, info }: ResolverCall): string | undefined {
    const { scope, cache } = this.method;
    const given = this.custom.map((index) => args[index]);
    if (scope.private && this.seesContext) given.push(dataOf(context, cache.codec));
    const variant = scope.variantOf(context, given);
    if (variant === undefined || !this.seesInfo) return variant;
    // It may fetch only the fields that were asked for.
    const variables = textOf((info as ResolveInfo).variableValues, cache.codec);
    return variables && digest(`${variant}+${this.selectionOf(info as ResolveInfo)}${variables}`);
  }

  private selectionOf({ fieldNodes, fragments }: ResolveInfo): string {
    let selection = this.selections.get(fieldNodes);
    if (selection === undefined) {
      selection = digest(JSON.stringify([fieldNodes, fragments], (key, value) => (key === 'loc' ? undefined : value)));
      this.selections.set(fieldNodes, selection);
    }
    return selection;
  }
}

/** The data in a context, such as a tenant. Loaders and clients cannot be compared, and count only by name. */
function dataOf(context: unknown, codec: ValueCodec): unknown {
  const fields = Object.entries(context ?? {}).filter(([name]) => !TRANSPORT.has(name));
  return fields.map(([name, value]) => [name, textOf(value, codec)]);
}

function textOf(value: unknown, codec: ValueCodec): string | undefined {
  try {
    return argumentsKey([value], codec);
  } catch {
    return undefined;
  }
}
