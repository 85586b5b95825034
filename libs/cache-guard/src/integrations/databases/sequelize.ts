import type { Class } from '../../values/classes/types.js';
import { ownValue } from '../../values/encode/properties.js';
import type { DatabaseLibrary } from './library.js';
import { watchSequelize } from './transactions/sequelize.js';
import { holds } from './marks.js';

interface Sequelize {
  readonly options?: { readonly replication?: { readonly read?: object } };
  readonly models: Record<string, Class>;
  readonly Sequelize: { readonly Utils: Record<string, Class> };
}

// What `fn`, `col` and the like return. An instance keeps those that its includes were found with.
const EXPRESSIONS = ['Fn', 'Col', 'Cast', 'Literal', 'Json', 'Where'];

/** Sequelize: a connection, which a model stands for too, with its models. */
export const sequelize: DatabaseLibrary<Sequelize> = {
  name: 'Sequelize',
  clientOf: (candidate) =>
    [candidate, ownValue(candidate, 'sequelize')].find((each): each is Sequelize =>
      holds(each, 'modelManager', 'connectionManager', 'models'),
    ),
  classesOf: ({ models, Sequelize: { Utils } }) =>
    [...Object.values(models), ...EXPRESSIONS.map((name) => Utils[name]!)].map((type) => ({ type })),
  hasReplicas: ({ options }) => [options?.replication?.read ?? []].flat().length > 0,
  watch: watchSequelize,
};
