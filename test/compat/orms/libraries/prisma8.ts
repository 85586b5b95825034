import 'temporal-polyfill/global';
import { defineContract, postgres15, postgresDriver } from '@prisma/orm-postgres/contract-builder';
import postgres, { BigNumber } from '@prisma/orm-postgres/runtime';
import { DATABASE_URL, type Library } from '../library.js';

const contract = defineContract(
  { requiredCapabilities: [...postgres15, ...postgresDriver] },
  ({ field, model, type }) => ({
    models: {
      Product: model('Product', {
        fields: {
          id: field.column(type.Int()).id(),
          name: field.column(type.String()),
          price: field.column(type.Int()),
          weight: field.column(type.Decimal()),
          added: field.column(type.DateTime()),
        },
      }).sql({ table: 'products' }),
    },
  }),
);

/** Prisma 8, whose rows hold a BigNumber and a Temporal value. */
export async function connect(): Promise<Library> {
  const db = postgres({ contract, url: DATABASE_URL, verifyContractSignature: false });
  return {
    client: db,
    watchedAs: 'Prisma',
    types: [BigNumber, Temporal.Instant],
    find: (id, tx = db) => tx.orm.public.Product.first({ id }),
    setPrice: (id, price, tx) => tx.orm.public.Product.where({ id }).updateFirst({ price }),
    transaction: (work) => db.transaction(work),
    close: () => db.close(),
  };
}
